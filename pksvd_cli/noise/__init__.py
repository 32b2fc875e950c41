"""Noise models, their estimation, and variance stabilisation."""
