"""What can become of a thing in a merge."""

from typing import NamedTuple

ADDED, UPDATED, THERE = "added", "updated", "already there"


class Outcome(NamedTuple):
    model: str
    kind: str  # model, file, run or comparison.
    name: str
    outcome: str


class ClashError(Exception):
    """Two models of one name are different builds. The message is the cause."""
