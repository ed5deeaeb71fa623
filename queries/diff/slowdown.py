"""Say where a slower method lost its time, naming a layer only on evidence about that layer."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from etdb.queries.diff.medians import ADDED, SLOWER, Shift
from etdb.queries.diff.runs import RowShift
from etdb.store.labels import MODULE
from etdb.text.numbers import counted, percent_change, quantity

#: A layer stands out if it grew by this many times the percentage of the rest of the method.
_STANDS_OUT = 2
#: Below this share of the method's change, the largest row does not account for it.
_LEAST_SHARE = 0.05
#: Below this share, it is said that other layers slowed too.
_MOST_SHARE = 0.5


class Slowdown(NamedTuple):
    method: str
    sentence: str
    #: The layer that is to blame, and its change; None if none can be named.
    module: str | None = None
    change: float | None = None


def locate(
    method: str, whole: Shift, rows: Mapping[str, RowShift], unattributed: float, unit: str
) -> Slowdown:
    """Judge the row that grew most. `unattributed` is the base's time that no layer claims."""
    name, largest = max(rows.items(), key=lambda item: _growth(item[1].shift))
    row, group = largest.shift, largest.group
    gained = f"the {quantity(whole.change, unit)} that {method} gained"
    # The medians of parts need not add up to that of the whole, so one can exceed it.
    link = " of" if row.change <= whole.change else ", against"
    part = f"{quantity(row.change, unit)}{link} {gained}"
    unknown = f"Cannot tell which layer slowed {method}"
    if largest.is_estimated:
        return Slowdown(method, f"{unknown}: Core ML only estimates the time of each layer.")
    if not _is_growth(row):
        return Slowdown(method, f"{unknown}: the largest change is no larger than its own noise.")
    rest = whole.base - row.base
    is_alike = rest > 0 and row.change * rest < _STANDS_OUT * row.base * (whole.change - row.change)
    if is_alike:
        change = percent_change(100 * (whole.change - row.change) / rest)
        return Slowdown(
            method,
            f"No layer stands out in {method}: the largest change is "
            f"{percent_change(row.change_pct)}, and the rest together changed by {change}. "
            "Look for a cause that they share: precision, input size, threads, device or load.",
        )
    if group is None or group.kind != MODULE:
        return Slowdown(
            method, f"{unknown}: the largest change is in {name}, which grew by {part}."
        )
    if row.verdict == ADDED and row.change <= unattributed:
        return Slowdown(
            method,
            f"{unknown}: module {name} has a time of its own only in the new run, and may have "
            "been in the base's unattributed time.",
        )
    others = sum(_is_growth(each.shift) for each in rows.values()) - 1
    if row.change < _LEAST_SHARE * whole.change:
        return Slowdown(
            method, f"No layer stands out in {method}: the most that one gained is {part}."
        )
    words = f"Module {name} slowed the most: by {part}."
    if others and row.change < _MOST_SHARE * whole.change:
        words += f" Time also grew in {counted(others, 'other part')}."
    return Slowdown(method, words, name, row.change)


def _growth(row: Shift) -> float:
    return -math.inf if math.isnan(row.change) else row.change


def _is_growth(row: Shift) -> bool:
    return row.change > 0 and row.verdict in (SLOWER, ADDED)
