"""What a plugin implements: metrics, kernels and algorithms."""
