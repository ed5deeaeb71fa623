"""Find the first layer whose outputs diverge."""
