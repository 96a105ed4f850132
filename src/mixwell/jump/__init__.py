"""Inference across models of different sizes: reversible jump and variable selection."""
