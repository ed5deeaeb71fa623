"""Reading and writing text: encodings, paths, URLs and numbers."""
