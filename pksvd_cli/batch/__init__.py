"""Planning jobs, and running them here or on Dask."""
