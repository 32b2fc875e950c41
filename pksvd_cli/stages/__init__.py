"""The stages that a preset lists. Each improves the estimate of a tile."""
