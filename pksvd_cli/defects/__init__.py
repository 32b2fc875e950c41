"""Outlier detection, and the first estimate of missing pixels."""
