"""Check assertions about a model's operators, delegation, size and memory."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.errors import CheckError, UsageError
from etdb.notes import collect_notes, log_note, note, warn
from etdb.queries.catalog.builds import read_build, read_methods
from etdb.queries.check import spelling
from etdb.queries.choice import chosen_stages, stages_of
from etdb.queries.delegation.placement import (
    Placement,
    placements_of,
    read_placements,
    total,
    total_counts,
)
from etdb.queries.graph.census import CALL, census, lowered_census
from etdb.queries.memory.omissions import plan_omissions
from etdb.store import names
from etdb.store.rows import Row
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.text.quantities import parse_bytes
from etdb.values.frames import frame

Census = dict[str, int | None]


@dataclass(frozen=True)
class Assertions:
    """See `Database.check`."""

    has: Sequence[str]
    has_not: Sequence[str]
    count: Mapping[str, int]
    min_delegated: float | None
    max_delegates: int | None
    max_size: int | str | None
    max_memory: int | str | None

    def __post_init__(self) -> None:
        for op, number in self.count.items():
            if not isinstance(number, Integral) or number < 0:
                raise UsageError(f"the count of {op} must be a whole number, not {number!r}")


class Result(NamedTuple):
    check: str
    passed: bool
    found: str


def check(
    connection: sa.Connection,
    name: str | None,
    stage: str | None,
    method: str | None,
    wanted: Assertions,
) -> pd.DataFrame:
    with collect_notes() as notes:
        results = list(_Checker(connection, name, stage, method).results(wanted))
    for message, level in notes.items():
        log_note(level, message)
    if not results:
        raise UsageError(
            f"there is nothing to check: give at least one assertion, such as {option('has')}"
        )
    table = frame(results, {"check": str, "passed": bool, "found": str})
    table.attrs["warnings"] = [text for text, level in notes.items() if level >= logging.WARNING]
    failed = [f"{result.check}: found {result.found}" for result in results if not result.passed]
    if failed:
        heading = f"{len(failed)} of {len(results)} checks failed"
        raise CheckError("\n  ".join([heading, *failed]), table)
    return table


def _check_bytes(what: str, size: int | None, limit: int | str) -> Result:
    maximum = parse_bytes(limit)
    label = f"{what} at most {maximum:,} bytes"
    if size is None:
        return Result(label, False, "an unknown number of bytes; load the .pte")
    return Result(label, size <= maximum, f"{size:,} bytes")


@dataclass
class _Checker:
    connection: sa.Connection
    name: str | None
    stage: str | None
    method: str | None

    def results(self, wanted: Assertions) -> Iterator[Result]:
        if self.stage is not None:
            _ = self.operators  # An unknown stage is an error, whatever is asserted.
        for op in wanted.has:
            yield self.check_count(f"has {op}", op, spelling.matches, lambda count: count > 0)
        for prefix in wanted.has_not:
            yield self.check_count(f"has not {prefix}", prefix, spelling.begins_with, (0).__eq__)
        for op, number in wanted.count.items():
            yield self.check_count(f"{number} of {op}", op, spelling.matches, int(number).__eq__)
        if wanted.min_delegated is not None:
            yield self.check_delegated(wanted.min_delegated)
        if (maximum := wanted.max_delegates) is not None:
            yield self.judge(
                f"at most {counted(maximum, 'delegate')}",
                self.calls,
                lambda count: count <= maximum,
            )
        if wanted.max_size is not None:
            yield self.check_size(wanted.max_size)
        if wanted.max_memory is not None:
            yield self.check_memory(wanted.max_memory)

    @cached_property
    def model(self) -> Row:
        return names.find(self.connection, self.name)[0]

    def check_size(self, limit: int | str) -> Result:
        build = read_build(self.connection, self.model.id)
        result = _check_bytes("size", build.loaded_bytes, limit)
        if build.missing_weights:
            return Result(result.check, False, f"{result.found}, and a .ptd that is not loaded")
        return result

    def check_memory(self, limit: int | str) -> Result:
        names.methods_of(self.connection, self.model.id, self.method)  # Rejects an unknown method.
        sizes = [row.planned_bytes for row in self.methods if row.has_program]
        result = _check_bytes("memory", max(sizes, default=None), limit)
        omissions = plan_omissions(self.connection, [self.model.id], self.method)
        if omissions is None:
            return result
        warn(omissions)
        if sum(sizes) > max(sizes):
            warn(f"each method is checked alone; together their arenas are {sum(sizes):,} bytes")
        has_delegates = any(row.delegates for row in self.methods)
        scope = " planned, without the delegates' own memory" if has_delegates else " planned"
        return result._replace(found=result.found + scope)

    @cached_property
    def methods(self) -> list[Row]:
        rows = read_methods(self.connection, [self.model.id])
        return [row for row in rows if self.method in (None, row.method)]

    @cached_property
    def stages(self) -> list[Row]:
        return stages_of(self.connection, self.model, self.method)

    @cached_property
    def by_method(self) -> dict[str, Mapping[str, int | None]]:
        """The operators of each method that has a graph at the stage."""
        counts: dict[str, Mapping[str, int | None]] = {}
        stored = {row.method_name for row in self.stages if row.name == "lowered"}
        for row in self.stages if self.stage == "lowered" else ():
            is_derived = row.is_linked and row.method_name not in stored
            if is_derived and (found := lowered_census(self.connection, row)) is not None:
                counts[row.method_name] = found
        if stored or not counts:
            chosen = chosen_stages(self.connection, self.model, self.method, self.stage)
            counts |= {row.method_name: census(self.connection, row) for row in chosen}
        return counts

    @cached_property
    def operators(self) -> Census:
        counts = self.by_method.values()
        ops = sorted({op for found in counts for op in found})
        return {op: total(found.get(op, 0) for found in counts) for op in ops}

    @cached_property
    def placements(self) -> list[Placement]:
        return read_placements(self.connection, self.name, self.method)

    @cached_property
    def calls(self) -> Census:
        return {CALL: total(method.subgraphs for method in self.placements)}

    def check_count(
        self, label: str, op: str, fits: Callable[[str, str], bool], holds: Callable[[int], bool]
    ) -> Result:
        # The edge graph is from before lowering, so unless a stage is named the program counts.
        if self.stage is None and spelling.matches(CALL, op):
            return self.judge(label, self.calls, holds)
        found = {name: count for name, count in self.operators.items() if fits(name, op)}
        result = self.judge(label, found, holds)
        if not result.passed:
            return result._replace(found=result.found + ("" if found else self.suggest_names(op)))
        count = total(found.values()) or 0
        if holds(count + 1):  # What was not seen cannot change the verdict.
            return result
        if unseen := [
            r.method for r in self.methods if r.has_work and r.method not in self.by_method
        ]:
            graph = f"graph at stage {self.stage}" if self.stage else "graph"
            remedy = f"load it, or choose with {option('method')}"
            cause = f"an unknown number: no {graph} is loaded for {names.listed(unseen)}; {remedy}"
            return Result(label, False, cause)
        return result if found else self.confirm_absence(result, op, fits)

    def confirm_absence(self, passed: Result, op: str, fits: Callable[[str, str], bool]) -> Result:
        """Look for an operator beyond the graph that lacks it: in the program, and elsewhere."""
        if self.stage in ("lowered", "final"):
            # A pass may have added it after the graph was recorded.
            methods = placements_of(self.connection, self.model.id, self.method)
            kernels = {k for method in methods for k in method.kernels if k}
            if called := sorted(k for k in kernels if fits(k.replace("::", "."), op)):
                cause = f"none in the graph, but the program calls {names.listed(called)}"
                return Result(passed.check, False, cause)
        having = [
            row
            for row in self.stages
            if any(fits(name, op) for name in census(self.connection, row))
        ]
        if not having:
            note(f"{op} matches no operator at any loaded stage{self.suggest_names(op)}")
        elif not any(row.is_linked for row in having) and any(r.is_linked for r in self.stages):
            warn(
                f"{op} occurs only at stage {having[0].name}, so it may be there under another "
                f"name, or as several operators{self.suggest_names(op)}"
            )
        return passed

    @staticmethod
    def judge(label: str, found: Census, holds: Callable[[int], bool]) -> Result:
        count = total(found.values())
        if count is None:
            return Result(label, False, "an unknown number; `etdb delegation` says why")
        words = names.listed([f"{number} of {name}" for name, number in found.items()])
        return Result(label, holds(count), words or "none")

    def suggest_names(self, op: str) -> str:
        by_spelling = {spelling.normalize(name): name for name in self.operators}
        nearest = get_close_matches(spelling.normalize(op), by_spelling, n=5, cutoff=0)
        return f"; the nearest are {', '.join(by_spelling[n] for n in nearest)}" if nearest else ""

    def check_delegated(self, minimum: float) -> Result:
        if not 0 <= minimum <= 100:
            raise UsageError(
                f"{option('min_delegated')} is a percentage from 0 to 100, not {minimum}"
            )
        counts = total_counts(self.placements)
        label, share = f"at least {minimum:g}% delegated", counts.delegated_pct
        if share is None:
            return Result(label, False, "an unknown share; `etdb delegation` says why")
        found = f"{share:.2f}% ({counts.delegated} of {total(counts)} nodes)"
        return Result(label, share >= minimum, found)
