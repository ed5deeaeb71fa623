"""Split a run's time into parts that add up, for the link step and the queries."""
