"""One stage with its timings, as the browser shows it."""
