"""Read one stage with its timings, for the browser."""
