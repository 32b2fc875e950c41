"""The small trained networks: their shape, and running them on our own kernels."""
