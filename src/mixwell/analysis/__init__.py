"""Passes that turn a model into an equivalent one that is faster to sample."""
