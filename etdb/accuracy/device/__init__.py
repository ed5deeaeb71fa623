"""Compare the values that a device logged with its graph, its expected outputs or another run."""
