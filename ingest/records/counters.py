"""A figure that a run reports which is not the time of an event."""

from msgspec import Struct


class Counter(Struct, frozen=True):
    """A row of `run_counter`, whose comments describe the fields."""

    name: str
    value: float
    unit: str
    iteration_count: int | None = None
    meaning: str | None = None
    note: str | None = None
    method_name: str | None = None
    instruction_position: int | None = None
