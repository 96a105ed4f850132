"""Models with samplers of their own: spin systems and Gaussian mixtures."""
