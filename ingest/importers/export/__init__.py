"""Exported graphs: ETRecords and .pt2 files."""
