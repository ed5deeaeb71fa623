"""Findings about memory and file size."""
