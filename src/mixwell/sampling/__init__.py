"""From a model to draws: which kernel moves what, where chains start, and how they are run."""
