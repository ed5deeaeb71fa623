"""Read the failures of runs, and word each with its fix."""
