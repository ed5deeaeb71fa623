"""Read what the database holds: models, builds, files, tensors and logged values."""
