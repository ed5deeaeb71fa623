"""Read-only queries that turn stored rows into DataFrames, with one package for each question."""
