"""Bounds-checked readers of bytes, zips, flatbuffers, pickles and JSON. None uses the database."""
