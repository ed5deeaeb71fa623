"""Numbers as they stand in a sentence."""

from __future__ import annotations

import numpy as np


def number(value: float, digits: int = 4) -> str:
    """To so many significant digits, or whole from 1,000 on; never with an exponent."""
    if isinstance(value, int) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return np.format_float_positional(value, digits, fractional=False, trim="-")
