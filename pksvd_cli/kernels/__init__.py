"""Compiled inner loops. The only user of Numba."""
