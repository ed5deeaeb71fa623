"""All the answers about one model, from which findings, reports and workbooks are made."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

import pandas as pd
import sqlalchemy as sa

from etdb.accuracy.answer import compare
from etdb.accuracy.compare.mapping_file import parse_mapping
from etdb.accuracy.compare.results import Cause, Result
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.recordings import AccuracyOptions, Side, answer, find_side
from etdb.errors import DatabaseError, EtdbError, UsageError
from etdb.notes import held_back, note
from etdb.queries.catalog.logged import has_logged_values
from etdb.queries.choice import choose_run
from etdb.queries.delegation.answer import delegation
from etdb.queries.diff import answer as diff
from etdb.queries.fallbacks.answer import fallbacks
from etdb.queries.latency.answer import latency
from etdb.queries.memory.answer import memory
from etdb.queries.size.answer import size
from etdb.results import Answer
from etdb.store import names
from etdb.store import schema as s

_NO_BASELINE = "there is nothing to compare with; name a run or a model with --baseline"


class Overview:
    """Each answer is computed once, and all from one state of the database."""

    def __init__(self, connection: sa.Connection, name: str | None, baseline: str | None) -> None:
        self.connection = connection
        self.baseline = baseline
        model, run = names.find(connection, name)
        if baseline is not None:
            names.find(connection, baseline)
        self.model: str = model.name
        self.model_id: int = model.id
        # The latest run with timings need not be the latest with values.
        self._as_given = model.name if run is None else f"{model.name}@{run.name}"
        self.name: str = self._as_given
        self.is_estimated = False
        with suppress(UsageError):
            _, timed = choose_run(connection, name, None)
            self.name, self.is_estimated = f"{model.name}@{timed.name}", bool(timed.is_estimated)
        #: What the accuracy answer compares, as `etdb accuracy` takes them; empty if nothing.
        self.compared: tuple[str, ...] = ()
        #: Its reference in words, and what it found.
        self.reference = ""
        self.cause: Cause | None = None
        self._answers: dict[Hashable, Answer] = {}

    def ask(self, query: Callable[..., pd.DataFrame], *arguments: Hashable) -> Answer:
        key = (query, *arguments)
        if key not in self._answers:
            with held_back() as notes:
                try:
                    frame, missing = query(self.connection, *arguments), None
                except DatabaseError:
                    raise
                except EtdbError as error:
                    frame, missing = None, str(error)
            self._answers[key] = Answer(frame, missing, tuple(notes))
        return self._answers[key]

    def latency(self, by: str) -> Answer:
        return self.ask(latency, self.name, by, None, 0, None)

    def delegation(self, by: str) -> Answer:
        return self.ask(delegation, self.name, by, None)

    def fallbacks(self) -> Answer:
        is_timed = self.latency("method").frame is not None
        return self.ask(fallbacks, self.name if is_timed else self.model, None, 0)

    def size(self, by: str) -> Answer:
        return self.ask(size, self.name, by)

    def memory(self, by: str) -> Answer:
        return self.ask(memory, self.name, by, None)

    def diff(self, by: str) -> Answer:
        if self.baseline is None:
            return Answer(None, _NO_BASELINE)
        return self.ask(
            diff.diff, self.baseline, self.name, diff.DiffOptions(by, None, 1, None, None)
        )

    def accuracy(self) -> Answer:
        """By node: against the baseline, or as last saved, or against the exported graph."""
        return self.ask(self._accuracy)

    def _accuracy(self, connection: sa.Connection) -> pd.DataFrame:
        target = find_side(connection, self._as_given)
        question = AccuracyOptions("node", "auto", None, Tolerance(None, None), False)
        reference = self._baseline_with_values()
        if reference is None or reference == target.name:
            reference, question = self._as_saved(target) or (None, question)
        if reference is None and not has_logged_values(connection, target.run):
            raise UsageError(
                f"{target.name} has no reference; load another dump or capture, "
                "and name it with --baseline"
            )
        self.compared = (target.name,) if reference is None else (target.name, reference)
        comparison = compare(connection, target.name, reference, question)
        deciding = [each for each in comparison.results if each.cause][:1] or comparison.results
        self.reference = reference or _implied_reference(deciding)
        self.cause = deciding[0].cause if deciding else None
        return answer(comparison, question)

    def _baseline_with_values(self) -> str | None:
        with suppress(UsageError):
            return self.baseline and find_side(self.connection, self.baseline).name
        return None

    def _as_saved(self, target: Side) -> tuple[str | None, AccuracyOptions] | None:
        """The reference and the options of the run's latest saved comparison."""
        c = s.comparison.c
        saved = self.connection.execute(
            sa.select(s.comparison, s.run.c.name.label("run"), s.model.c.name.label("model"))
            .select_from(s.comparison.outerjoin(s.run, s.run.c.id == c.reference_run_id))
            .outerjoin(s.model)
            .where(c.run_id == target.run.id)
            .order_by(c.id.desc())
        ).first()
        if saved is None:
            return None
        note(f"with the reference and the options of the saved comparison {saved.id}")
        mapping = saved.mapping_yaml and parse_mapping("the saved mapping", saved.mapping_yaml)
        tolerance = Tolerance(saved.rtol, saved.atol)
        question = AccuracyOptions("node", saved.match_rule, mapping or None, tolerance, False)
        return saved.run and f"{saved.model}@{saved.run}", question


def _implied_reference(results: Sequence[Result]) -> str:
    used = {
        "the expected outputs" if result.is_against_expected else "the exported graph"
        for result in results
        if any(node.reference for node in result.nodes)
    }
    return " and ".join(sorted(used))
