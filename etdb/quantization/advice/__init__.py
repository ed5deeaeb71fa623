"""Advise which layers to keep in float, so that the outputs' error meets a target."""
