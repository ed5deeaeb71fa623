"""Serial console logs that hold ETDumps."""
