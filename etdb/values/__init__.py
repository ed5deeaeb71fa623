"""Element types, shapes and recorded numbers, whichever file they came from."""
