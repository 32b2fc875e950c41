"""Noise models, and their estimation."""
