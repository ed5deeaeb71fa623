"""Read files and objects, and store them as rows."""
