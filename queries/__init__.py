"""Rows in, DataFrames out: one module a question. Nothing here writes."""
