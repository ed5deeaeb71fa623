"""Find the figures that ExecuTorch's runners for Arm and Espressif boards print.

A terminal may wrap a line anywhere, even inside a number. So the log is searched without its white
space, and a number ends at the last line break among its digits.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from etdb.ingest.decoding.device_log import Message

#: What a figure is of: the CPU's cycles, something else that adds up over inferences, or a size.
CPU, SUM, LEVEL = "cpu", "sum", "level"


class FigureKind(NamedTuple):
    """One line of a runner's report. In `name`, each # stands for a number."""

    name: str
    of: str
    unit: str
    meaning: str | None
    is_main: bool = False

    @property
    def has_rate(self) -> bool:
        """Whether runners from release 1.0 on follow it with a figure per inference."""
        return self.of != LEVEL and not self.name.startswith("Ethos-U delegate")


INFERENCES = FigureKind("NPU Inferences", LEVEL, "count", "Inferences measured")
NPU_CALLS = FigureKind("NPU delegations", SUM, "count", "Command streams run")
TOTAL_CYCLES = FigureKind("Inference runtime", CPU, "cycles", "Whole inference, by the CPU", True)
DELEGATE_CYCLES = FigureKind("ethos-u : cycle_cnt", CPU, "cycles", "Delegate calls, by the CPU")
WAIT_CYCLES = FigureKind("cpu_wait_for_npu_cntr", CPU, "cycles", "Waiting for the NPU")
NPU_CYCLES = FigureKind("ethosu_pmu_cycle_cntr", SUM, "cycles", "NPU time", True)
PROGRAM_SIZE = FigureKind("model_pte_program_size", LEVEL, "bytes", "The program")
LOADED_SIZE = FigureKind("model_pte_loaded_size", LEVEL, "bytes", "The program, with any bundle")
ESP_INFERENCES = FigureKind("Number of inferences", LEVEL, "count", "Inferences measured")
ESP_CYCLES = FigureKind("Total CPU cycles", CPU, "cycles", "Whole inference, by the CPU", True)
#: The last number in their names is the place of an event in the list that the runner prints.
PMU_EVENTS = (
    FigureKind("ethosu_pmu_cntr#", SUM, "count", None),
    FigureKind("Ethos-U delegate # PMU counter #", SUM, "count", None),
)
_KINDS = (
    *(INFERENCES, NPU_CALLS, TOTAL_CYCLES, DELEGATE_CYCLES, WAIT_CYCLES, NPU_CYCLES, *PMU_EVENTS),
    *(PROGRAM_SIZE, LOADED_SIZE, ESP_INFERENCES, ESP_CYCLES),
    FigureKind("Operator(s) total", CPU, "cycles", "Delegate calls, by the CPU"),
    FigureKind("Ethos-U delegate # PMU cycles", SUM, "cycles", "NPU time of one delegate"),
    FigureKind("Ethos-U IO copy calls", SUM, "count", "Copies to and from scratch"),
    FigureKind("Ethos-U IO copy bytes", SUM, "bytes", "Copied to and from scratch"),
    FigureKind("Total wall time", SUM, "us", "Whole inference, by the clock", True),
    FigureKind("method_allocator_used", LEVEL, "bytes", "The method's pool", True),
    FigureKind("method_allocator_planned", LEVEL, "bytes", "Of which planned arenas"),
    FigureKind("method_allocator_loaded", LEVEL, "bytes", "Of which loading"),
    FigureKind("method_allocator_input", LEVEL, "bytes", "Of which inputs"),
    FigureKind("method_allocator_executor", LEVEL, "bytes", "Of which executing"),
    FigureKind("planned_fast_allocator", LEVEL, "bytes", "The pool of fast memory", True),
    FigureKind("input_file_allocator_used", LEVEL, "bytes", "The pool for input files"),
    FigureKind("ETDump_outputs_buffer", LEVEL, "bytes", "The debug buffer"),
    # The runtime empties this pool after each instruction, so only its peak says what is needed.
    FigureKind("peak_temp_allocator", LEVEL, "bytes", "The temporary pool's peak", True),
    FigureKind("temp_allocator_used", LEVEL, "bytes", "Left in the temporary pool"),
    FigureKind("temp_allocator", LEVEL, "bytes", "The temporary pool's size"),
)

#: Other lines that say something of a run. Each has one group.
BOOT, METHOD, EVENT_LIST, FAILURE, DUMP_FILE, SIMULATOR = (
    r"Modelbufferloaded,has(\d{1,9})methods",
    r"Runningmethod([A-Za-z_]\w{0,200})",
    r"Ethos-UPMUEvents:\[([\w,]{1,1000})\]",
    r"Executionofmethod\w{1,200}?failedwithstatus(0x[0-9a-f]{1,8})",
    r"(Writingetdumptofile):",
    r"(telnetterminal\d|FastModels\[|Simulationisstopping|FVPCPUtiming)",
)
_REMARKS = (BOOT, METHOD, EVENT_LIST, FAILURE, DUMP_FILE, SIMULATOR)

_AFTER_NAME = re.compile(
    r":(?P<value>-?\d{1,40})"
    r"(?:/(?P<capacity>\d{1,20})free:(?P<free>\d{1,20})\(|CPUcycles(?:total)?|cycles|bytes?|us)?"
    r"(?:\((?P<each>\d{1,20}\.\d\d|-?inf|-?nan|)(?:us)?perinference\))?"
    r"(?P<is_unknown>\.\(ptesizeunknown)?"
)
#: What may follow a number on its line, as in a log that was exported as JSON or CSV.
_AFTER_NUMBER = re.compile(r"""["'|\\(]|[,;](?!\d)""")
_MAX_VALUE = 2**64


def _squeezed(text: str) -> str:
    return "".join(text.split())


_PATTERNS: list[tuple[FigureKind | str, str]] = [
    *((k, re.escape(_squeezed(k.name)).replace(r"\#", r"\d{1,4}") + "(?=:)") for k in _KINDS),
    *((remark, remark) for remark in _REMARKS),
]


class PrintedFigure(NamedTuple):
    line: int
    kind: FigureKind
    name: str
    value: int | None  # None if the line is damaged.
    capacity: int | None = None
    #: As printed: empty or inf where the board could not print it, and None in older releases.
    per_inference: str | None = None
    may_be_cut: bool = False  # The log ends in its number.


class Remark(NamedTuple):
    line: int
    pattern: str
    text: str


class _Text:
    """A log without white space, which knows where its lines ended."""

    def __init__(self, messages: Sequence[Message]) -> None:
        lines = [_squeezed(message.text) for message in messages]
        self.text = "".join(lines)
        self._ends = list(accumulate(map(len, lines)))
        self._has_last_break = not lines or not lines[-1]

    def line_at(self, offset: int) -> int:
        return bisect_right(self._ends, offset) + 1

    def up_to_break(self, start: int, end: int) -> str | None:
        """Return the text up to the last line break in a range, or None if it has none."""
        index = bisect_right(self._ends, end) - 1
        has_break = index >= 0 and self._ends[index] > start
        return self.text[start : self._ends[index]] if has_break else None

    def first_line(self, start: int, end: int) -> str:
        """Return the text of a range up to its first line break."""
        return self.text[start : min(end, self._ends[bisect_right(self._ends, start)])]

    def stops_at(self, offset: int) -> bool:
        return offset == len(self.text) and not self._has_last_break


def find_figures(messages: Sequence[Message]) -> list[PrintedFigure | Remark]:
    """Return what the runner reported, in the log's order."""
    log = _Text(messages)
    # By where they end, and the first wins: temp_allocator also ends peak_temp_allocator.
    found: dict[int, PrintedFigure | Remark | None] = {}
    for what, pattern in _PATTERNS:
        for match in re.finditer(pattern, log.text):
            if match.end() not in found:
                found[match.end()] = _read(log, what, match)
    return [each for _, each in sorted(found.items()) if each is not None]


def _read(
    log: _Text, what: FigureKind | str, match: re.Match[str]
) -> PrintedFigure | Remark | None:
    line = log.line_at(match.start())
    if isinstance(what, str):
        # A name or a status runs on into the next line.
        first_line = log.first_line(*match.span(1)) if what in (METHOD, FAILURE) else match[1]
        return Remark(line, what, first_line)
    numbers = iter(re.findall(r"\d+", match[0]))
    name = re.sub("#", lambda _: next(numbers), what.name)
    rest = _AFTER_NAME.match(log.text, match.end())
    if rest is None:
        return PrintedFigure(line, what, name, None)
    if rest["is_unknown"]:
        return None
    digits: str | None = rest["value"]
    is_bare = rest.end() == rest.end("value")
    if is_bare and not _AFTER_NUMBER.match(log.text, rest.end()):
        digits = log.up_to_break(*rest.span("value"))
    value = int(digits) if digits and digits != "-" and abs(int(digits)) < _MAX_VALUE else None
    capacity = int(rest["capacity"]) if rest["capacity"] else None
    if capacity is not None and value != capacity - int(rest["free"]):
        value = None
    may_be_cut = is_bare and log.stops_at(rest.end())
    return PrintedFigure(line, what, name, value, capacity, rest["each"], may_be_cut)
