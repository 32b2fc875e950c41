"""Naming, claiming and writing what a command makes."""
