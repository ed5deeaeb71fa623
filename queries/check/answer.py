"""Check assertions about a model's operators, delegation, size, memory and speed."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from numbers import Integral, Real
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.errors import CheckError, NoDataError, UsageError
from etdb.notes import collect_notes, log_note, note, warn
from etdb.queries.catalog.builds import planned_together, read_build, read_methods
from etdb.queries.check import speed, spelling
from etdb.queries.check.operators import (
    Census,
    added_kernels,
    graph_operators,
    lowered_operators,
    program_kernels,
)
from etdb.queries.choice import chosen_stages, stages_of
from etdb.queries.delegation.placement import (
    Placement,
    describe_kinds,
    placements_of,
    read_placements,
    total,
    total_by_kind,
    total_counts,
)
from etdb.queries.graph.census import CALL
from etdb.queries.memory.omissions import plan_omissions
from etdb.store import names
from etdb.store.rows import Row
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.text.quantities import parse_bytes
from etdb.values.frames import frame
from etdb.values.operator_kinds import BOOKKEEPING, CUSTOM, ORDINARY

#: The stages that the program's kernels belong to. None is the default one.
_OF_THE_PROGRAM = (None, "lowered", "final")
_UNKNOWN_NUMBER = "an unknown number; `etdb delegation` says why"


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
    max_fallbacks: int | None = None
    max_latency: float | None = None
    min_tokens_per_s: float | None = None
    phase: str | None = None

    def __post_init__(self) -> None:
        speeds = {"max_latency": self.max_latency, "min_tokens_per_s": self.min_tokens_per_s}
        for name, limit in speeds.items():
            if limit is not None and not (isinstance(limit, Real) and 0 < limit < math.inf):
                raise UsageError(f"{option(name)} must be a number above 0, not {limit!r}")
        if self.phase is not None and not any(speeds.values()):
            raise UsageError(f"{option('phase')} needs {' or '.join(map(option, speeds))}")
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
        if wanted.max_fallbacks is not None:
            yield self.check_fallbacks(wanted.max_fallbacks)
        if (most := wanted.max_latency) is not None:
            label = f"latency at most {most:g} ms"
            yield self.check_speed(label, speed.latency_ms, wanted.phase, lambda ms: ms <= most)
        if (least := wanted.min_tokens_per_s) is not None:
            label = f"at least {least:g} tokens a second"
            yield self.check_speed(label, speed.tokens_per_s, wanted.phase, lambda n: n >= least)

    def check_speed(
        self,
        label: str,
        measure: Callable[..., speed.SpeedFigure],
        phase: str | None,
        holds: Callable[[float], bool],
    ) -> Result:
        _ = self.model  # An unknown name is an error, and no failed check.
        try:
            figure = measure(self.connection, self.name, self.method, phase)
        except NoDataError as error:
            return Result(f"{phase or ''} {label}".strip(), False, f"no such figure: {error}")
        label = f"{figure.phase or ''} {label}".strip()
        return Result(label, holds(figure.value), figure.description)

    def check_fallbacks(self, maximum: int) -> Result:
        label, counts = f"at most {counted(maximum, 'fallback')}", total_by_kind(self.placements)
        if (count := counts[ORDINARY]) is None:
            return Result(label, False, _UNKNOWN_NUMBER)
        return Result(label, count <= maximum, describe_kinds(counts))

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
        if (together := planned_together(self.methods)) > max(sizes):
            warn(f"each method is checked alone; together their arenas are {together:,} bytes")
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
    def by_method(self) -> dict[str, Census]:
        """The operators of each method that has a graph at the stage, or else only a program."""
        counts: dict[str, Census] = {}
        stored = {row.method_name for row in self.stages if row.name == "lowered"}
        for row in self.stages if self.stage == "lowered" else ():
            is_derived = row.is_linked and row.method_name not in stored
            if is_derived and (found := lowered_operators(self.connection, row)) is not None:
                counts[row.method_name] = found
        if stored or not (counts or (self.without_graph and not self.stages)):
            chosen = chosen_stages(self.connection, self.model, self.method, self.stage)
            counts |= {row.method_name: graph_operators(self.connection, row) for row in chosen}
        for method in self.methods if self.stage in _OF_THE_PROGRAM else ():
            kernels = program_kernels(self.connection, method.method_id)
            if method.method in counts:
                counts[method.method] |= added_kernels(kernels, counts[method.method])
            elif method in self.without_graph:
                counts[method.method] = kernels | {CALL: method.delegates}
        return counts

    @cached_property
    def without_graph(self) -> list[Row]:
        """The methods whose kernels stand in for the stage's operators."""
        known = {row.method_name for row in self.stages}
        rows = self.methods if self.stage in _OF_THE_PROGRAM else ()
        return [row for row in rows if row.has_program and row.has_work and row.method not in known]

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
        if not found and self.stage in _OF_THE_PROGRAM and spelling.is_out_variant(op):
            return self.check_kernel(label, op, fits, holds)
        result = self.judge(label, found, holds)
        count = total(found.values()) or 0
        # Before lowering, a graph also had what the delegates hold, and a program does not show it.
        hidden = [row.method for row in self.without_graph if row.delegates and self.stage is None]
        if hidden and not self.stages and (not found or holds(count) != holds(count + 1)):
            raise NoDataError(
                f"model {self.model.name!r} has no graph, so whether its delegates hold {op} is "
                f"unknown; load its ETRecord, or give {option('stage', 'lowered')} to check only "
                "what runs on the CPU"
            )
        if not result.passed:
            return result._replace(found=result.found + ("" if found else self.suggest_names(op)))
        if holds(count + 1):  # What was not seen cannot change the verdict.
            return result
        absent = [r.method for r in self.methods if r.has_work and r.method not in self.by_method]
        if unseen := absent + hidden:
            graph = f"graph at stage {self.stage}" if self.stage else "graph"
            remedy = f"load it, or choose with {option('method')}"
            cause = f"an unknown number: no {graph} is loaded for {names.listed(unseen)}; {remedy}"
            return Result(label, False, cause)
        return result if found else self.confirm_absence(result, op, fits)

    def check_kernel(
        self, label: str, op: str, fits: Callable[[str, str], bool], holds: Callable[[int], bool]
    ) -> Result:
        """Count a kernel such as `aten::add.out`, a name that only the program has."""
        methods = [row for row in self.methods if row.has_work]
        if unseen := [row.method for row in methods if not row.has_program]:
            cause = f"an unknown number: {op} is a kernel, and no .pte is loaded for "
            return Result(label, False, f"{cause}{names.listed(unseen)}")
        kernels: Counter[str] = Counter()
        for row in methods:
            kernels.update(program_kernels(self.connection, row.method_id))
        found: Census = {name: count for name, count in kernels.items() if fits(name, op)}
        if not found:
            note(f"{op} matches none of the program's kernels{self.suggest_names(op)}")
        return self.judge(label, found, holds)

    def confirm_absence(self, passed: Result, op: str, fits: Callable[[str, str], bool]) -> Result:
        """Look for an operator beyond the graph that lacks it: in the program, and elsewhere."""
        if self.stage in ("lowered", "final"):
            # A pass may have added it after the graph was recorded.
            methods = placements_of(self.connection, self.model.id, self.method)
            kernels = {k for method in methods for k in method.kernels if k}
            if called := sorted(k for k in kernels if fits(k, op)):
                cause = f"none in the graph, but the program calls {names.listed(called)}"
                return Result(passed.check, False, cause)
        having = [
            row
            for row in self.stages
            if any(fits(name, op) for name in graph_operators(self.connection, row))
        ]
        if not self.stages:
            note(f"{op} matches none of the program's kernels{self.suggest_names(op)}")
        elif not having:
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
            return Result(label, False, _UNKNOWN_NUMBER)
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
        kinds = total_by_kind(self.placements)
        if kinds[ORDINARY] is not None and (kinds[CUSTOM] or kinds[BOOKKEEPING]):
            found += f"; the rest include {describe_kinds(kinds)}"
        return Result(label, share >= minimum, found)
