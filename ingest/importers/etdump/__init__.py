"""ETDumps: the timings and values that the runtime records."""
