"""Parse sizes and ages as people write them."""

import re
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

from etdb.errors import UsageError

_BYTES = re.compile(r"(\d[\d_]{0,24}(?:\.\d+)?) ?(?:([kmg])(ib|b)?|b)?", re.IGNORECASE)
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?(h|d|w|hours?|days?|weeks?)", re.IGNORECASE)
_HOURS = {"h": 1, "d": 24, "w": 7 * 24}


def parse_bytes(size: int | str) -> int:
    """Parse a size. `2MB` is 2,000,000; `2MiB`, and `2M` as in a linker script, are 2,097,152."""
    found = _BYTES.fullmatch(str(size).strip())
    if found is None:
        raise UsageError(f"{size!r} is not a size; write it as 524288, 512KiB or 2MB")
    number, prefix, suffix = found.groups(default="")
    base = 1000 if suffix.lower() == "b" else 1024
    power = " kmg".index(prefix.lower() or " ")
    # In floats, 4.1MB would come to 4,099,999.
    return int(Decimal(number.replace("_", "")) * base**power)


def parse_moment(when: str | timedelta | date) -> datetime:
    """Parse an age or a date to a time. One with no zone is in UTC, as load times are."""
    try:
        if isinstance(when, str) and (age := _AGE.fullmatch(when.strip())):
            when = timedelta(hours=float(age[1]) * _HOURS[age[2][0].lower()])
        if isinstance(when, timedelta):
            if when < timedelta():
                raise ValueError
            return datetime.now(timezone.utc) - when
        if not isinstance(when, datetime):
            text = when.isoformat() if isinstance(when, date) else when.strip()
            when = datetime.fromisoformat(text.replace("Z", "+00:00"))
        return when.replace(tzinfo=when.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (ValueError, OverflowError, AttributeError):
        raise UsageError(
            f"{when!r} is not an age or a date; write it as 12h, 30d, 8w or 2026-01-31"
        ) from None
