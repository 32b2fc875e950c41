"""Finding broken pixels, and the first estimate of missing ones."""
