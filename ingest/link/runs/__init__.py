"""Link a run's events and values to the model's instructions and operators."""
