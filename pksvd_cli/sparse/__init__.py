"""Dictionaries, pursuit, patches and clustering."""
