"""The figures that a run reports which are not times of events."""

from msgspec import Struct

#: The `origin` of counters that a board printed. The link step derives those of any other.
FROM_CONSOLE = "console log"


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
    capacity: float | None = None
    is_main: bool = False


class BoardReport(Struct, frozen=True):
    """The counters that a board printed for one run."""

    line: int  # Of the first in its log.
    counters: list[Counter]
    dump_line: int | None  # Set if the run went on to print its dump.
    wrote_dump_file: bool  # As a runner does that has the host's files, by semihosting.
    program_bytes: int | None
