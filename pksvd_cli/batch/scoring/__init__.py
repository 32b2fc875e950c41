"""Scores against a reference, and the other facts of a record."""
