"""All the answers about one model, for the findings, the report, the workbook and the browser."""

import logging
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property, partial, partialmethod
from inspect import signature
from pkgutil import resolve_name

import pandas as pd
import sqlalchemy as sa

from etdb.accuracy.answer import answer_frame, compare, find_compared_run
from etdb.accuracy.compare.results import StepResult
from etdb.accuracy.reference import choose_reference, implied_reference
from etdb.errors import DatabaseError, EtdbError, NoDataError, UsageError
from etdb.notes import collect_notes
from etdb.queries.choice import choose_run, timed_methods
from etdb.queries.compare.answer import compare as compare_builds
from etdb.queries.compare.related import unnamed_builds
from etdb.queries.diff import answer as diff
from etdb.queries.history.answer import history_by_device
from etdb.queries.history.points import matching_models
from etdb.queries.quantization.saved import (
    ADVICE,
    saved_advice,
    saved_modules,
    saved_outputs,
    saved_ranking,
)
from etdb.questions import Question
from etdb.questions.registry import questions
from etdb.results import Answer
from etdb.store import names
from etdb.store.folding import Folding, read_folding
from etdb.text.arguments import option
from etdb.values.frames import public_columns


def can_ask(question: Question) -> bool:
    """Return whether an overview without a baseline can ask it."""
    return question.answer is not None or question.name in ("accuracy", "history", "compare")


class Overview:
    """Compute one model's answers on demand and cache them, all in one read transaction."""

    def __init__(self, connection: sa.Connection, name: str | None, baseline: str | None) -> None:
        self.connection = connection
        self.baseline = baseline
        model, run = names.find(connection, name)
        if baseline is not None:
            names.find(connection, baseline)
        self.model: str = model.name
        self.model_id: int = model.id
        # The latest run with timings need not be the latest with values.
        self.as_given = model.name if run is None else f"{model.name}@{run.name}"
        self.name: str = self.as_given
        self.is_estimated = False
        with suppress(NoDataError):
            _, timed = choose_run(connection, name, None)
            self.name, self.is_estimated = f"{model.name}@{timed.name}", bool(timed.is_estimated)
        #: The runs that `accuracy` compared, as arguments for `etdb accuracy`; empty if none.
        self.compared: tuple[str, ...] = ()
        #: That comparison's reference, in words, and its results.
        self.reference = ""
        self.results: Sequence[StepResult] = ()
        self._answers: dict[Hashable, Answer] = {}

    def ask(self, query: Callable[..., pd.DataFrame], *arguments: Hashable) -> Answer:
        """Call `query(connection, *arguments)` once, and keep its notes or its error."""
        key = (query, *arguments)
        if key not in self._answers:
            with collect_notes() as notes:
                try:
                    frame, missing = query(self.connection, *arguments), None
                except DatabaseError:
                    raise
                except EtdbError as error:
                    frame, missing = None, str(error)
            shown = None if frame is None else public_columns(frame)
            warnings = tuple(text for text, level in notes.items() if level >= logging.WARNING)
            self._answers[key] = Answer(shown, missing, tuple(notes), frame, warnings)
        return self._answers[key]

    def answer(
        self, question: str, by: str | None = None, fold: bool = False, with_kinds: bool = True
    ) -> Answer:
        """Ask a registered question about this model, with its default options.

        `fold` merges repeated blocks, if the model has any. Without `with_kinds`, the answer
        may lack the internal columns.
        """
        # These choose more than a name: a reference, other builds, or a saved result.
        own_method: dict[str, Callable[[str], Answer]] = {
            "accuracy": self.accuracy,
            "compare": self.builds,
            "diff": self.diff,
            "llm": self.llm,
            "quantization": partial(self.quantization, fold=fold),
        }
        if question in own_method:
            return own_method[question](by or questions()[question].by[0])
        if question == "history":
            return self.history()
        name = self.fallbacks_name if question == "fallbacks" else self.name
        return self.ask(_with_defaults, question, name, by, fold and bool(self.folding), with_kinds)

    latency = partialmethod(answer, "latency")
    delegation = partialmethod(answer, "delegation")
    fallbacks = partialmethod(answer, "fallbacks")
    size = partialmethod(answer, "size")
    memory = partialmethod(answer, "memory")

    @cached_property
    def fallbacks_name(self) -> str:
        """What to list the fallbacks of: they need no times, but must not have another run's."""
        model, _ = names.find(self.connection, self.model)
        return self.name if timed_methods(self.connection, model, None) else self.model

    @cached_property
    def folding(self) -> Folding:
        return read_folding(self.connection, self.model_id)

    def llm(self, by: str = "phase") -> Answer:
        """Ask about the timed run or, if that has no phases, about a runner's log."""
        answer = self.ask(_with_defaults, "llm", self.name, by, False)
        if answer.missing and self.ask(_with_defaults, "llm", self.name, "phase", False).missing:
            return self.ask(_with_defaults, "llm", self.as_given, by, False)
        return answer

    def counters(self) -> Answer:
        """Ask for a board's counters, unless a measured profile says more than they do."""
        if not self.is_estimated and not self.latency("method").missing:
            return Answer(None, f"{self.name} has a profile")
        name = self.model if self.is_estimated else self.as_given
        return self.ask(_with_defaults, "counters", name, None, False)

    def diff(self, by: str) -> Answer:
        if self.baseline is None:
            advice = f"name a run or a model with {option('baseline')}"
            return Answer(None, f"there is nothing to compare with; {advice}")
        options = diff.DiffOptions(by, None, 1, None, None)
        return self.ask(diff.diff, self.baseline, self.name, options, True)

    def history(self, builds: str | None = None) -> Answer:
        """Return the history of this model, the baseline's model, and those matching `builds`."""
        globs = [self.model]
        if self.baseline is not None:
            globs.append(names.find(self.connection, self.baseline)[0].name)
        if builds is not None:
            globs += matching_models(self.connection, [builds]).values()
        return self.ask(history_by_device, tuple(globs))

    def quantization(self, by: str, fold: bool = False) -> Answer:
        """Return what `quantization --save` stored, or else the plain list of quantizers.

        `by` is one of the question's groupings, or `ADVICE`.
        """
        is_ranked = self.ask(saved_ranking, self.model).frame is not None
        if not is_ranked:
            listed = self.ask(
                _with_defaults, "quantization", self.name, by if by == "module" else None, False
            )
            # A float model is told that it is one, and not to save a ranking.
            if by in ("quantizer", "module") or listed.frame is None:
                return listed
        if by == "module":
            return self.ask(saved_modules, self.model, fold)
        read = {"quantizer": saved_ranking, "output": saved_outputs, ADVICE: saved_advice}
        return self.ask(read[by], self.model)

    def builds(self, by: str = "name", others: Sequence[str] = (), fold: bool = False) -> Answer:
        """Compare this model, the baseline and `others`, which are names or globs.

        Without `others`, the model's other builds are looked for.
        """
        named = [
            name
            for each in others
            for name in (
                [each] if "@" in each else matching_models(self.connection, [each]).values()
            )
        ]
        for name in named:
            names.find(self.connection, name)  # A wrong name is an error, not a missing answer.
        return self.ask(self._builds, by, tuple(named), fold)

    def _builds(
        self, connection: sa.Connection, by: str, others: Sequence[str], fold: bool
    ) -> pd.DataFrame:
        chosen = [*filter(None, [self.baseline]), *others]
        chosen = [name for name in chosen if name not in (self.model, self.name)]
        has_own_runs = any(name.partition("@")[0] == self.model for name in chosen)
        chosen.insert(0, self.name if has_own_runs else self.as_given)
        if not others:
            chosen += unnamed_builds(connection, self.model_id, chosen)
        if len(chosen) == 1:
            raise NoDataError(
                f"no other model has the test case, or the modules, of {self.model}; name the "
                "builds to `etdb compare`, or to `etdb report --compare`"
            )
        return compare_builds(connection, chosen, by, None, 0, None, None, None, fold)

    def accuracy(self, by: str = "node") -> Answer:
        """Compare with the baseline, or else the last saved reference, or the exported graph."""
        return self.ask(self._accuracy, by)

    def _accuracy(self, connection: sa.Connection, by: str) -> pd.DataFrame:
        target = find_compared_run(connection, self.as_given)
        reference, options = choose_reference(connection, target, self.baseline, by)
        self.compared = (target.name,) if reference is None else (target.name, reference)
        comparison = compare(connection, target.name, reference, options)
        self.results = comparison.results
        self.reference = reference or implied_reference(self.results)
        return answer_frame(comparison, options, with_kinds=True)


def _with_defaults(
    connection: sa.Connection,
    question: str,
    name: str,
    by: str | None,
    fold: bool,
    with_kinds: bool = True,
) -> pd.DataFrame:
    declared = questions()[question]
    if declared.answer is None:
        raise UsageError(f"`etdb {question}` needs more than a model's name")
    options = {each.keyword: each.default for each in declared.parameters()} | {"name": name}
    if by is not None:
        options[declared.by_keyword] = by
    if fold:
        options["fold"] = True
    query = resolve_name(declared.answer)
    if "with_kinds" in signature(query).parameters:  # See `public_columns`.
        options["with_kinds"] = with_kinds
    frame: pd.DataFrame = query(connection, **options)
    return frame
