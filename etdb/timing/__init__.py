"""Splitting a run's time into parts that add up. Linking and the queries both build on this."""
