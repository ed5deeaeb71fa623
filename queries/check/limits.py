"""Judge a model's delegated share, fallbacks, size and planned memory."""

from etdb.errors import UsageError
from etdb.notes import warn
from etdb.queries.catalog.builds import planned_together, read_build
from etdb.queries.check.subject import UNKNOWN_NUMBER, Result, Subject
from etdb.queries.delegation.placement import describe_kinds, total, total_by_kind, total_counts
from etdb.queries.memory.omissions import plan_omissions
from etdb.queries.memory.ram import read_ram
from etdb.store import names
from etdb.store.ram import SCRATCH
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.text.quantities import parse_bytes
from etdb.values.operator_kinds import BOOKKEEPING, CUSTOM, ORDINARY


def check_delegated(subject: Subject, minimum: float) -> Result:
    if not 0 <= minimum <= 100:
        raise UsageError(f"{option('min_delegated')} is a percentage from 0 to 100, not {minimum}")
    counts = total_counts(subject.placements)
    label, share = f"at least {minimum:g}% delegated", counts.delegated_pct
    if share is None:
        return Result(label, False, "an unknown share; `etdb delegation` says why")
    found = f"{share:.2f}% ({counts.delegated} of {total(counts)} nodes)"
    kinds = total_by_kind(subject.placements)
    if kinds[ORDINARY] is not None and (kinds[CUSTOM] or kinds[BOOKKEEPING]):
        found += f"; the rest include {describe_kinds(kinds)}"
    return Result(label, share >= minimum, found)


def check_fallbacks(subject: Subject, maximum: int) -> Result:
    label, counts = f"at most {counted(maximum, 'fallback')}", total_by_kind(subject.placements)
    if (count := counts[ORDINARY]) is None:
        return Result(label, False, UNKNOWN_NUMBER)
    return Result(label, count <= maximum, describe_kinds(counts))


def check_size(subject: Subject, limit: int | str) -> Result:
    build = read_build(subject.connection, subject.model.id)
    result = _check_bytes("size", build.loaded_bytes, limit)
    if build.missing_weights:
        return Result(result.check, False, f"{result.found}, and a .ptd that is not loaded")
    return result


def check_memory(subject: Subject, limit: int | str) -> Result:
    names.methods_of(
        subject.connection, subject.model.id, subject.method
    )  # Rejects an unknown method.
    sizes = [row.planned_bytes for row in subject.methods if row.has_program]
    result = _check_bytes("memory", max(sizes, default=None), limit)
    omissions = plan_omissions(subject.connection, [subject.model.id], subject.method)
    if omissions is None:
        return result
    warn(omissions)
    if (together := planned_together(subject.methods)) > max(sizes):
        warn(f"each method is checked alone; together their arenas are {together:,} bytes")
    has_delegates = any(row.delegates for row in subject.methods)
    scope = " planned, without the delegates' own memory" if has_delegates else " planned"
    ram = read_ram(subject.connection, subject.model.id, subject.method)
    for part in ram.parts if ram else ():
        if part.kind == SCRATCH and part.bytes:
            scope += f", such as {part.bytes:,} bytes of {part.part}"
    return result._replace(found=result.found + scope)


def _check_bytes(what: str, size: int | None, limit: int | str) -> Result:
    maximum = parse_bytes(limit)
    label = f"{what} at most {maximum:,} bytes"
    if size is None:
        return Result(label, False, "an unknown number of bytes; load the .pte")
    return Result(label, size <= maximum, f"{size:,} bytes")
