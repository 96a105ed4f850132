"""The `Trace`, and what is computed from it. It exports nothing, since some of it imports xarray."""
