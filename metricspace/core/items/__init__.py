"""The one way in: how users' items and queries become rows to measure."""
