"""Markov transitions and their adaptation. They know arrays and function pointers, never a model."""
