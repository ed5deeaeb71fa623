"""Judge how often an operator occurs: `has`, `has_not`, `count` and `max_delegates`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from etdb.errors import NoDataError
from etdb.notes import note, warn
from etdb.queries.check import spelling
from etdb.queries.check.operators import (
    Census,
    added_kernels,
    graph_operators,
    lowered_operators,
    program_kernels,
)
from etdb.queries.check.subject import UNKNOWN_NUMBER, Result, Subject
from etdb.queries.choice import chosen_stages, stages_of
from etdb.queries.delegation.placement import placements_of, total
from etdb.queries.graph.census import CALL
from etdb.store import names
from etdb.store.rows import Row
from etdb.text.arguments import option
from etdb.text.numbers import counted

#: The stages that the program's kernels belong to. None is the default one.
_OF_THE_PROGRAM = (None, "lowered", "final")


@dataclass
class OperatorCounts(Subject):
    """The subject's operators at one stage."""

    stage: str | None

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
            return Result(label, False, UNKNOWN_NUMBER)
        words = names.listed([f"{number} of {name}" for name, number in found.items()])
        return Result(label, holds(count), words or "none")

    def suggest_names(self, op: str) -> str:
        by_spelling = {spelling.normalize(name): name for name in self.operators}
        nearest = get_close_matches(spelling.normalize(op), by_spelling, n=5, cutoff=0)
        return f"; the nearest are {', '.join(by_spelling[n] for n in nearest)}" if nearest else ""

    def check_delegates(self, maximum: int) -> Result:
        label = f"at most {counted(maximum, 'delegate')}"
        return self.judge(label, self.calls, lambda count: count <= maximum)
