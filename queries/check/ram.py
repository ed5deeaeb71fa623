"""Judge all the RAM that a program needs."""

from etdb.notes import warn
from etdb.queries.check.subject import Result, Subject
from etdb.queries.memory.by_part import caveats
from etdb.queries.memory.ram import Ram, read_ram
from etdb.store import names
from etdb.store.ram import PEAK_RESOLUTION_BYTES, WEIGHTS
from etdb.text.quantities import parse_bytes

#: How far the estimated parts may be too low, on a processor or allocator other than the tested.
_ERROR = 0.2


def check_ram(subject: Subject, limit: int | str) -> Result:
    maximum = parse_bytes(limit)
    subject.require_method()
    label = f"RAM at most {maximum:,} bytes"
    model, run = names.find(subject.connection, subject.name)
    ram = read_ram(subject.connection, model.id, subject.method, run)
    if ram is None:
        return Result(label, False, "an unknown number of bytes; load the .pte")
    for message in caveats(ram):
        warn(message)
    if ram.total > maximum:
        largest = max(ram.rows, key=lambda part: part.bytes or 0)
        return Result(label, False, f"{ram.describe()}; the largest part is {largest.part}")
    if any(part.allowance_bytes is None for part in ram.unknown):
        return Result(label, False, f"{ram.describe()}, and could be large")
    spare = maximum - ram.total - sum(part.allowance_bytes or 0 for part in ram.unknown)
    if ram.unknown and spare < 0:
        found = f"{ram.describe()}, and the limit leaves less room than its operands take"
        return Result(label, False, found)
    if ram.measured and ram.measured.bytes > maximum:
        warn(
            f"run {ram.measured.run} measured {ram.measured.bytes:,} bytes, which is above the "
            f"limit but within {PEAK_RESOLUTION_BYTES:,} bytes of the estimate, too close for the "
            "measurement to tell; measure the peak on the device"
        )
    elif spare < _ERROR * ram.estimated_bytes and not _is_confirmed(ram):
        warn(
            f"the limit leaves {spare:,} bytes to spare, which is within the estimate's error of "
            f"{_ERROR:.0%}; measure the peak on the device"
        )
    if ram.measured and ram.measured.caveat:
        warn(ram.measured.caveat)
    in_flash = [part.reason for part in ram.parts if part.kind == WEIGHTS and part.bytes == 0]
    return Result(label, True, "; ".join([ram.describe(), *in_flash]))


def _is_confirmed(ram: Ram) -> bool:
    """Return whether a run of the same methods, at their largest shapes, measured the peak."""
    return ram.measured is not None and ram.measured.caveat is None
