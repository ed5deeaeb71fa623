"""Findings about what was not delegated, and about a method that is cut into many delegates."""
