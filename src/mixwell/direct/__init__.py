"""Monte Carlo without a model: independent draws, finite chains and annealing."""
