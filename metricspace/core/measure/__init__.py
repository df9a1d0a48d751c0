"""Measuring distances: calling, counting and checking them."""
