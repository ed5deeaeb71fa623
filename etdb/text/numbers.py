"""Format numbers for people, in sentences and in tables."""

import math
from collections.abc import Iterable

_MAX_DECIMALS = 6  # A nanosecond, in milliseconds.
_HUGE = 1e15


class Below(float):
    """A time that is known only to be less than this. A table shows it as `<0.001`."""


class AtLeast(float):
    """A time that is known only to be this or more. A table shows it as `>=1.234`."""


def counted(count: int, noun: str) -> str:
    """Format a count with its noun: `1 run`, `3 runs`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def number(value: float, digits: int = 4) -> str:
    """Round to significant digits, or to a whole number from 1,000 on. Never use an exponent."""
    from numpy import format_float_positional  # `etdb --help` imports this module.

    if isinstance(value, int) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return format_float_positional(value, digits, fractional=False, trim="-")


def quantity(amount: float, unit: str) -> str:
    """Format an amount for a sentence: `12.3 ms`."""
    return f"{number(amount, digits=3)} {unit}"


def percent(share: float) -> str:
    """Format a percentage for a sentence: `12.3%`, `under 0.1%`."""
    return f"{share:.1f}%" if share >= 0.05 or not share else "under 0.1%"


def whole_percent(share: float) -> str:
    """Format a percentage that varies from run to run: `58%`, `4.2%`, `over 99%`."""
    if 99.5 <= share < 100:
        return "over 99%"
    return f"{share:.0f}%" if share >= 9.95 else percent(share)


def percent_change(change: float) -> str:
    """Format a change with its sign: `+12.3%`."""
    return f"{change:+.1f}%"


def scientific(value: float, digits: int = 3) -> str:
    """Round an error or a statistic to significant digits, with an exponent if it needs one."""
    return f"{value:.{digits}g}"


def percent_cell(share: float) -> str:
    """Format a percentage for a table, to one decimal, without rounding it to 0 or to 100."""
    if 0 < share < 0.1:
        return "<0.1"
    if -0.1 < share < 0:
        return ">-0.1"
    if 99.95 <= share < 100 and not math.isclose(share, 100):
        return ">99.9"
    return number_cell(share, 1)


def number_cell(value: float, decimals: int) -> str:
    """Format a number for a table. One that is too small or too large gets an exponent."""
    if isinstance(value, Below):
        return f"<{number(value)}"
    if isinstance(value, AtLeast):
        return f">={number_cell(float(value), decimals)}"
    if isinstance(value, int):
        return str(value)
    if 0 < abs(value) < 10**-decimals or abs(value) >= _HUGE:
        return f"{value:.2e}"
    return f"{value:.{decimals}f}"


def number_cells(values: Iterable[float | None], decimals: int, missing: str) -> list[str]:
    """Format a column as `number_cell` does, without a call for each ordinary float."""
    least, form = 10**-decimals, f".{decimals}f"
    return [
        format(value, form)
        if type(value) is float and least <= value < _HUGE
        else missing
        if value is None
        else number_cell(value, decimals)
        for value in values
    ]


def time_cell(value: float, unit: str) -> str:
    """Format one time: whole cycles, or milliseconds to four decimals and at least two digits."""
    if isinstance(value, Below):
        return f"<{number(value)}"
    if unit == "cycles":
        return f"{value:,.0f}"
    decimals = min(_MAX_DECIMALS, _decimals_for(value, digits=2)) if value else 0
    return f"{value:.{1 if value >= 1e4 else max(4, decimals)}f}"


def column_decimals(values: Iterable[object], digits: int) -> int:
    """Return the decimals that show `digits` digits of the largest value and 2 of the smallest."""
    sizes = [abs(value) for value in values if isinstance(value, float) and 0 < abs(value) < _HUGE]
    if not sizes:
        return 1
    needed = max(_decimals_for(max(sizes), digits), _decimals_for(min(sizes), 2), 1)
    enough = min(needed, _MAX_DECIMALS)
    for decimals in range(1, enough):
        if all(round(size, decimals) == size for size in sizes):
            return decimals
    return enough


def _decimals_for(value: float, digits: int) -> int:
    return digits - 1 - math.floor(math.log10(abs(value)))
