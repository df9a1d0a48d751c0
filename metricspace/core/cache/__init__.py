"""Distances that were already paid for."""
