"""The `run_counter` row in which `etdb run` stores the peak RAM that it measured."""

ORIGIN, NAME = "etdb run", "peak_ram"
