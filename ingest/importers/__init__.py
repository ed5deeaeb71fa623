"""One package for each kind of input."""
