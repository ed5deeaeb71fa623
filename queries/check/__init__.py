"""Is the graph as it should be? Assertions for CI."""
