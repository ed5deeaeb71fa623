"""TOSA graphs saved as .tosa files."""
