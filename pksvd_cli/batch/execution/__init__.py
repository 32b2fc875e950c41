"""Running jobs on threads, on processes or on a Dask cluster."""
