"""The files that `etdb export` writes, for other programs to open."""
