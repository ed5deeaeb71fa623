"""Functions that write the rows which several importers share."""
