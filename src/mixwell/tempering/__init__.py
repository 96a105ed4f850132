"""Paths from a reference density to the posterior: for several modes, and for the evidence."""
