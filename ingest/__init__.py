"""Files and objects in, rows out."""
