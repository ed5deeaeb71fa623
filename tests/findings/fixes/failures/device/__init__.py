"""A stand-in for an application on a device, and the programs that fail in it."""
