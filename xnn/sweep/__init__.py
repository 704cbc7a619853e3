"""Many networks at once: on threads or on a Dask cluster, and the searches that use them."""
