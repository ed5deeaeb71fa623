"""The finding for a run that failed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from etdb.findings.finding import Finding, Stake, details
from etdb.notes import note
from etdb.overview import Overview
from etdb.queries.failures.fixes import fix_for
from etdb.queries.failures.wording import by_root, describe, failures_of, headline
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.store.tags import Tags
from etdb.text.numbers import counted
from etdb.values import libraries
from etdb.values.failures import FailureCause, FailureKind

_HOST = "host"  # The device tag of `etdb run`.


class _Occurrence(NamedTuple):
    row: Row  # Of the view `failure`.
    others: Sequence[Row]  # The run's other failures with the same root.
    later_run: str | None  # The latest run since then that executed its method.


def failure(overview: Overview) -> Iterator[Finding]:
    """Report the named run's failures, or else each distinct one of the model, the latest first."""
    model, named = names.find(overview.connection, overview.as_given)
    if named is None:
        standing = _standing(overview.connection, model)
    else:
        roots = by_root(failures_of(overview.connection, named.id))
        standing = [_Occurrence(row, others, None) for row, *others in roots]
    repeats = grouped(
        ((headline(each.row), each.row.cause or each.row.failed_check), each) for each in standing
    )
    # A log of another build says least about this one.
    for same in sorted(repeats.values(), key=lambda same: bool(same[0].row.is_other_build)):
        yield _finding(same)


def _standing(connection: sa.Connection, model: Row) -> list[_Occurrence]:
    """Return the failures that still count against a model, and note the latest that does not.

    A later run clears a failure only if it executed that method on the same device.
    """
    failed = names.failed_runs(connection, model.id)
    if not failed:
        return []
    runs, tags = names.runs_of(connection, model.id), Tags(connection)
    devices = {run.id: tags.of(model.id, run.id).get("device") for run in runs}
    by_runner = {run.id for run in runs if "runner" in tags.of(model.id, run.id)}
    ran = _methods_that_ran(connection, model.id)
    standing, passed_over = [], []
    for index, run in reversed(list(enumerate(runs))):
        name, device = f"{model.name}@{run.name}", devices[run.id]
        for row, *others in by_root(failures_of(connection, run.id)) if run.id in failed else ():
            # A call of a method that the program lacks is corrected by calling any other.
            method = None if row.cause == FailureCause.NO_METHOD else row.method
            later = [each for each in runs[index + 1 :] if _ran(ran[each.id], method)]
            is_retried = run.id in by_runner and any(each.id in by_runner for each in later)
            if same := [each for each in later if device and devices[each.id] == device]:
                passed_over.append((name, f"the later run {same[-1].name} on {device} did not"))
            elif not device and _is_bare_status(row) and is_retried:
                passed_over.append((name, "the runtime said nothing, and a later runner worked"))
            elif device == _HOST and _is_limit_of_host(row):
                passed_over.append((name, "that says nothing of a device"))
            else:
                standing.append(_Occurrence(row, others, later[-1].name if later else None))
    for name, why in passed_over[:1]:
        note(f"{name} failed, but {why}; name that run to see its failure")
    return standing


def _is_limit_of_host(row: Row) -> bool:
    """Return whether `etdb run` failed for what its own machine or runtime lacks."""
    if row.kind == FailureKind.MISSING_OPERATOR:
        return libraries.kernel_availability(row.op) != libraries.MISSING
    return row.kind in (FailureKind.MISSING_BACKEND, FailureKind.TIMEOUT)


def _finding(same: Sequence[_Occurrence]) -> Finding:
    """Word one failure, from each run that had it, the latest first."""
    row, others, later_run = same[0]
    run = f"{row.model}@{row.run}"
    more = len({each.row.run_id for each in same}) - 1
    earlier = f", as did {counted(more, 'earlier run')}" if more else ""
    text = f"The run {run} failed{earlier}. {describe(row, others)}"
    if later_run is not None:
        text += f" The later run {later_run} did not fail, but no tag shows it on the same device."
    return Finding(
        "failure",
        text,
        row.method,
        row.module,
        row.source,
        row.code,
        amount=sum(each.row.occurrences for each in same),
        unit="times",
        details=details("list", run),
        fix=fix_for(row),
        stake=Stake.DOES_NOT_RUN,
    )


def _is_bare_status(row: Row) -> bool:
    """Return whether the runtime reported nothing, as after a mistyped flag or a lost link."""
    return bool(row.kind == FailureKind.ERROR and row.error_code is None)


def _methods_that_ran(connection: sa.Connection, model_id: int) -> dict[int, list[str]]:
    """Return the methods that each measured run executed, by the run's id."""
    p = s.pattern.c
    query = sa.select(p.run_id, p.method_name).join(s.run).where(p.kind == "execute")
    query = query.where(s.run.c.model_id == model_id, s.run.c.is_estimated.is_not(True))
    return grouped((run_id, method) for run_id, method in connection.execute(query))


def _ran(methods: Sequence[str], method: str | None) -> bool:
    return bool(methods) and (method is None or method in methods)
