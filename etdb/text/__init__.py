"""Read and write text: encodings, paths, URLs and numbers."""
