"""Divide a console log's figures among its runs, and turn each run's figures into counters."""

import re
from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from etdb.ingest.decoding.device_log import Message
from etdb.ingest.importers.console_log import figures as f
from etdb.ingest.importers.console_log.figures import FigureKind, PrintedFigure, Remark
from etdb.ingest.records.counters import BoardReport, Counter
from etdb.notes import warn
from etdb.text.numbers import counted

_WRAP = 2**32
#: No board clocks its NPU this many times faster than its CPU.
_MAX_CLOCK_RATIO = 10
_INFERENCE_COUNTS = (f.INFERENCES, f.ESP_INFERENCES)
_DUMP = "a dump"
_EVENT_MEANINGS = {
    "NPU_IDLE": "NPU idle",
    "MAC_ACTIVE": "Multipliers busy",
    "WD_ACTIVE": "Weight decoder busy",
}

_NO_PMU = "the CPU counted no cycles: its core has no PMU, or the runner did not enable it"
_WRAPPED = "the CPU's 32-bit cycle counter wrapped, so its cycles may be short by multiples of 2^32"
_SIMULATED = "CPU cycles mean little here: this is a simulator's log, and it times only the NPU"
_NOT_COUNTING = (
    "CPU cycles mean little here: the NPU counted {:,} cycles while the CPU counted {:,}, as on a "
    "simulator or when the CPU sleeps"
)
_MAY_BE_SIMULATED = "CPU cycles mean little on a simulator, and the log does not show what ran it"


class _Run(Struct):
    """What the log holds of one run."""

    remarks: dict[str, str] = field(default_factory=dict)
    #: A runner that serves requests reports each of them, so a name can recur.
    figures: list[PrintedFigure] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    has_sizes: bool = False
    dump_line: int | None = None

    def is_over_at(self, item: PrintedFigure | Remark) -> bool:
        if self.dump_line is not None:
            return True
        if isinstance(item, Remark):
            return item.pattern == f.BOOT or (item.pattern == f.METHOD and bool(self.figures))
        # Without the line that a boot prints, a repeated figure is the only sign of another run.
        return item.name in self.names and (self.has_sizes or f.BOOT not in self.remarks)


def read_reports(
    messages: Sequence[Message], dump_lines: Sequence[int], file: str
) -> list[BoardReport]:
    """Return a report for each run that has counters. Damaged figures are left out."""
    found = f.find_figures(messages)
    is_simulated = any(isinstance(x, Remark) and x.pattern == f.SIMULATOR for x in found)
    dumps = [Remark(line, _DUMP, "") for line in dump_lines]
    damaged: list[PrintedFigure] = []
    reports = []
    for run in _divide(sorted([*found, *dumps], key=lambda item: item.line)):
        if counters := _counters(run, is_simulated, damaged):
            reports.append(_report(run, counters))
    if damaged:
        first = damaged[0]
        warn(
            f"{file}: left out {counted(len(damaged), 'damaged figure')}; "
            f"line {first.line}: {first.name} is cut short or garbled"
        )
    for figure in found:
        if isinstance(figure, PrintedFigure) and figure.may_be_cut and figure not in damaged:
            warn(f"{file} ends in the value of {figure.name}, which may be cut short")
    return reports


def _divide(found: Sequence[PrintedFigure | Remark]) -> list[_Run]:
    runs: list[_Run] = []
    for item in found:
        if not runs or runs[-1].is_over_at(item):
            runs.append(_Run())
        run = runs[-1]
        if isinstance(item, PrintedFigure):
            run.figures.append(item)
            run.names.add(item.name)
            run.has_sizes |= item.kind.of == f.LEVEL and item.kind.unit == "bytes"
        elif item.pattern == _DUMP:
            run.dump_line = item.line
        else:
            run.remarks[item.pattern] = item.text
    return runs


def _report(run: _Run, counters: list[Counter]) -> BoardReport:
    values = {counter.name: int(counter.value) for counter in counters}
    return BoardReport(
        line=run.figures[0].line,
        counters=counters,
        dump_line=run.dump_line,
        wrote_dump_file=f.DUMP_FILE in run.remarks,
        program_bytes=values.get(f.PROGRAM_SIZE.name, values.get(f.LOADED_SIZE.name)),
    )


def _counters(run: _Run, is_simulated: bool, damaged: list[PrintedFigure]) -> list[Counter]:
    """Return a run's counters, and add the figures that cannot be trusted to `damaged`."""
    # Up to release 0.7, the runner ran one inference, and printed no figure per inference.
    has_rates = any(figure.per_inference is not None for figure in run.figures)
    count = _implied_count(run.figures) if has_rates else 1
    counters: dict[str, Counter] = {}
    kinds: dict[str, FigureKind] = {}
    for figure in run.figures:
        kind = figure.kind
        if kind == f.INFERENCES and not has_rates:
            kind = f.NPU_CALLS  # That is what those releases count under this name.
        value = _checked(figure, count, has_rates)
        if value is None:
            damaged.append(figure)
            continue
        if kind in _INFERENCE_COUNTS:
            count = value
        counter = _counter(run, figure, kind, value, None if kind.of == f.LEVEL else count)
        earlier = counters.get(figure.name)
        counters[figure.name] = _sum(earlier, counter) if earlier else counter
        kinds[figure.name] = kind
    cpu_note = _cpu_note({kinds[name]: each for name, each in counters.items()}, is_simulated)
    may_be_right = cpu_note in (None, _MAY_BE_SIMULATED)
    return [
        replace(each, note=each.note or cpu_note, is_main=each.is_main and may_be_right)
        if kinds[name].of == f.CPU
        else each
        for name, each in counters.items()
    ]


def _rate(figure: PrintedFigure) -> float | None:
    text = figure.per_inference
    return float(text) if text and text[0].isdigit() else None


def _implied_count(figures: Sequence[PrintedFigure]) -> int | None:
    """Return the number of inferences, for a log that begins after the line that states it."""
    pairs = [(rate, each.value) for each in figures if (rate := _rate(each)) and each.value]
    rate, value = max(((rate, value) for rate, value in pairs if value >= rate), default=(0, 0))
    return round(value / rate) if rate and value / rate < _WRAP else None


def _checked(figure: PrintedFigure, count: int | None, has_rates: bool) -> int | None:
    """Return a figure's value, or None if it is damaged or its figure per inference disagrees."""
    value, rate = figure.value, _rate(figure)
    if value is None or (has_rates and figure.kind.has_rate and figure.per_inference is None):
        return None
    if figure.kind.of != f.CPU and value < 0:
        return None
    if figure.kind in _INFERENCE_COUNTS and value >= _WRAP:
        return None
    if rate is None or not count:
        return value % _WRAP if value < 0 else value
    # Most releases print only the low 32 bits of a count of the CPU's cycles, and as signed.
    expected = rate * count
    value += round((expected - value) / _WRAP) * _WRAP if figure.kind.of == f.CPU else 0
    return value if abs(value - expected) <= 0.0051 * count + expected * 1e-14 else None


def _counter(
    run: _Run, figure: PrintedFigure, kind: FigureKind, value: int, count: int | None
) -> Counter:
    name, unit, note = figure.name, kind.unit, None
    if kind in f.PMU_EVENTS and (event := _event(run, figure)):
        name, unit = f"{name} ({event})", _event_unit(event)
    if kind.of == f.CPU and value >= 2**63:  # The runner subtracted its start from a smaller end.
        value, note = value % _WRAP, _WRAPPED
    if kind.of != f.LEVEL and (status := run.remarks.get(f.FAILURE)):
        note = f"the method failed with status {status}, so the counters include an unfinished call"
    return Counter(
        name,
        value,
        unit,
        count,
        _event_meaning(name) if kind in f.PMU_EVENTS else kind.meaning,
        note,
        method_name=run.remarks.get(f.METHOD),
        capacity=None if figure.capacity is None else float(figure.capacity),
        is_main=kind.is_main,
    )


def _sum(first: Counter, second: Counter) -> Counter:
    counts = first.iteration_count, second.iteration_count
    count = None if counts[0] is None or counts[1] is None else counts[0] + counts[1]
    value, note = first.value + second.value, first.note or second.note
    return replace(first, value=value, iteration_count=count, note=note)


def _event(run: _Run, figure: PrintedFigure) -> str | None:
    """Return the event that one of the NPU's counters was set to count, if the log lists them."""
    events = run.remarks.get(f.EVENT_LIST, "").split(",")
    position = int(re.findall(r"\d+", figure.name)[-1])
    return events[position].removeprefix("ETHOSU_PMU_") if position < len(events) else None


def _event_unit(event: str) -> str:
    if "_BEAT_" in event:
        return "beats"
    return "cycles" if re.search("IDLE|ACTIVE|STALLED", event) else "count"


def _event_meaning(name: str) -> str | None:
    if found := re.search(r"\((\w+?)_(RD|WR)_DATA_BEAT", name):
        return f"{'Read from' if found[2] == 'RD' else 'Written to'} {found[1]}"
    event = name.partition("(")[2].removesuffix(")")
    return _EVENT_MEANINGS.get(event) if event else "An event that the log does not name"


def _cpu_note(counters: dict[FigureKind, Counter], is_simulated: bool) -> str | None:
    """Return why the run's counts of CPU cycles may not measure its time."""
    values = {kind: int(counter.value) for kind, counter in counters.items()}
    if not any(value for kind, value in values.items() if kind.of == f.CPU):
        return _NO_PMU
    if is_simulated:
        return _SIMULATED
    if f.ESP_CYCLES in values:
        return None
    total, npu = values.get(f.TOTAL_CYCLES), values.get(f.NPU_CYCLES, 0)
    waited = values.get(f.WAIT_CYCLES, values.get(f.DELEGATE_CYCLES, total))
    if waited is not None and npu > _MAX_CLOCK_RATIO * waited:
        return _NOT_COUNTING.format(npu, waited)
    if total is not None and values.get(f.DELEGATE_CYCLES, 0) > total:
        return _WRAPPED
    return _MAY_BE_SIMULATED
