"""Choose the phases that a question about time covers, and say how to read each."""

import numpy as np

from etdb.errors import NoDataError, UsageError
from etdb.notes import note, warn
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.timing.phases import DECODE
from etdb.timing.prompts import explain_prefill
from etdb.timing.recording import Recording
from etdb.timing.selection import IterationSelection, condensed


def chosen_phases(
    whole: Recording, method: str | None, selection: IterationSelection, with_loads: bool = False
) -> list[Recording]:
    """Return the phases in which iterations are selected. A run without phases is one part."""
    parts = whole.by_phase(selection.phase, with_loads)
    if whole.phases and method is None and not with_loads:
        # An LLM's runner calls its constant methods, which are no part of its work.
        parts = [part for part in parts if part.phase or part.executions.keys() - part.idle_methods]
    numbers = {
        (part, name): selection.numbers(part, name).tolist()
        for part in parts
        for name in part.executions
        if method in (None, name)
    }
    if not numbers:
        raise NoDataError(f"{method} has no {selection.phase} in {whole.title}")
    asked = dict.fromkeys(name for _, name in numbers)
    left = {name for (_, name), own in numbers.items() if own}
    if not left:
        most = max(len(whole.executions[name]) for name in asked)
        raise UsageError(f"{selection} leaves none of {counted(most, 'iteration')}")
    if emptied := [name for name in asked if name not in left]:
        warn(f"{selection} leaves no iteration of {', '.join(emptied)}")
    for (part, name), own in numbers.items():
        if part.phase and own:
            _explain_warmup(part, selection, name, own)
            explain_prefill(part, selection, name)
    used = {part for (part, _), own in numbers.items() if own}
    return [part for part in parts if part in used or (with_loads and part.phase is None)]


def _explain_warmup(
    part: Recording, selection: IterationSelection, method: str, numbers: list[int]
) -> None:
    rows = part.executions[method]
    if warming := np.flatnonzero([bool(row.is_warmup) for row in rows]).tolist():
        spans = option("iterations", ",".join(map(str, condensed(warming))))
        verb = "include" if set(warming) & set(numbers) else "leave out"
        note(f"these times {verb} the warm-up pass of {method} ({spans})")
    unskipped = IterationSelection().numbers(part, method)
    if part.phase == DECODE and not selection.spans and unskipped.size <= selection.warmup:
        warn(
            f"{method} has only {counted(unskipped.size, 'decode step')}, "
            f"so the last is kept despite a warmup of {selection.warmup}"
        )
