"""The compiled half of the core: the probe, and the loops that drive it."""
