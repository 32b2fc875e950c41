"""Invertible transforms between pixel values and a space in which the noise is white."""
