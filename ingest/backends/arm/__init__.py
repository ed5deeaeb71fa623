"""Arm's backends, Ethos-U and TOSA, and the readers of their blobs."""
