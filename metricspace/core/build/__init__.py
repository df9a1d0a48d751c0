"""Choosing an algorithm, and building and updating its tables."""
