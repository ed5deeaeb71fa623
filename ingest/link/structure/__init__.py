"""Link a model's graphs, program and weights to each other."""
