"""Partitioners' logs, which say why a node was not delegated."""
