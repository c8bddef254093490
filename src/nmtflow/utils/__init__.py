"""Files, parallelism, errors and Numba support. Nothing here is about translation."""
