"""Bytes in, typed records out: one module a format. Nothing here knows the database."""
