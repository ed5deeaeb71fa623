"""Checked readers for spans, archives, flatbuffers, pickles and JSON. They know no database."""
