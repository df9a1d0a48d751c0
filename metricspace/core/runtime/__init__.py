"""Threads, locks, progress, memory limits, counts and arguments."""
