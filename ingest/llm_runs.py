"""What a load does for an LLM's runs: join runners' logs to their dumps, and report the phases."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from etdb.errors import ConflictError, UsageError
from etdb.ingest.importers.base import Input
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.records import phases
from etdb.ingest.rows.artifacts import Model, artifacts_of
from etdb.ingest.runs import StoredRun, run_holding
from etdb.notes import note, warn
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row, rows_with
from etdb.store.writer import Writer
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.text.words import sentence
from etdb.timing.phases import PREFILL

_SOURCES = {
    phases.FROM_RUN: "as etdb ran them",
    phases.FROM_LOG: "from the runner's log",
    phases.FROM_PROMPT_TOKENS: "from the prompt tokens given",
    phases.FROM_INPUTS: "from the logged values",
    phases.FROM_METHOD_NAME: "from the methods' names",
    phases.INFERRED: "inferred from the times",
}


def is_log(item: Input[Any]) -> bool:
    return item.importer.kind == phases.RUNNER_LOG


class RunPlan:
    """Stores each runner's log of a load as a run, and after linking joins it to its dump."""

    def __init__(
        self, writer: Writer, model: Model, runs: Sequence[Input[Any]], options: LoadOptions
    ) -> None:
        self._writer, self._model, self._options = writer, model, options
        self._logs = [item for item in runs if is_log(item)]
        self._dumps = [item for item in runs if not is_log(item)]
        self._partner = self._named_partner()

    def _named_partner(self) -> Row | None:
        """Return the stored run of the given name, if it is a dump for a log or the reverse."""
        options, connection = self._options, self._writer.connection
        if options.run is None or options.replace or not (items := self._dumps or self._logs):
            return None
        query = sa.select(s.run, s.artifact.c.kind).join(
            s.artifact, s.artifact.c.sha256 == s.run.c.sha256
        )
        query = query.where(s.run.c.model_id == self._model.id, s.run.c.name == options.run)
        run = connection.execute(query.where(s.artifact.c.run_id == s.run.c.id)).first()
        if run is None or (run.kind == phases.RUNNER_LOG) == is_log(items[0]):
            return None
        return (
            None if run_holding(connection, self._model.id, items[0].span.sha256) == run.id else run
        )

    def to_store(self) -> Iterator[tuple[Input[Any], LoadOptions]]:
        """Yield each run with its options. Logs come first, so that a dump is the latest run."""
        options = replace(self._options, run=None) if self._partner else self._options
        for_log = LoadOptions(run=None if self._dumps else options.run, replace=options.replace)
        taken = {options.run, *(dump.stem for dump in self._dumps)} - {None}
        for log in self._logs:
            yield replace(log, stem=f"{log.stem}-log") if log.stem in taken else log, for_log
        for dump in self._dumps:
            yield dump, options

    def join_logs(self, runs: Sequence[StoredRun], slots_changed: bool) -> list[int]:
        """Join whichever logs now fit a dump. Return the ids of the runs that the load holds."""
        ids = [run.id for run in runs]
        logs = artifacts_of(self._model.id, phases.RUNNER_LOG)
        if not (runs or slots_changed) or self._writer.connection.scalar(logs) is None:
            return list(dict.fromkeys(ids))
        from etdb.ingest.link.runs.phases.pairing import pair_logs

        given = self._given_pairs(runs)
        samples = {run.id: run.samples for run in runs}
        changed = None if slots_changed else ids
        joined, misfits = pair_logs(self._writer, self._model.id, changed, given, samples)
        if self._partner:
            self._check_partner(runs[-1], given[-1], joined, misfits)
        for log in runs[: len(self._logs)]:
            if log.id not in joined:
                self._explain(log, given, misfits)
        return list(dict.fromkeys(joined.get(id_, id_) for id_ in ids))

    def _given_pairs(self, runs: Sequence[StoredRun]) -> list[tuple[int, int]]:
        """Return the ids of logs and dumps that the user put together, any partner's last."""
        logs = list(zip(self._logs, runs, strict=False))
        dumps = list(zip(self._dumps, runs[len(logs) :], strict=True))
        given = [
            (log_run.id, dump_run.id)
            for log, log_run in logs
            for dump, dump_run in dumps
            if len(logs) == len(dumps) == 1 or (log.stem and log.stem == dump.stem)
        ]
        if self._options.run is None:
            given += self._only_pair()
        if self._partner:
            new, stored = runs[-1].id, self._partner.id
            given.append((stored, new) if self._dumps else (new, stored))
        return given

    def _only_pair(self) -> list[tuple[int, int]]:
        """Return a model's only two runs, either way round, as two loads may have stored them."""
        query = sa.select(s.run.c.id).where(s.run.c.model_id == self._model.id)
        query = query.where(~sa.exists().where(s.run_failure.c.run_id == s.run.c.id))
        ids = self._writer.connection.scalars(query.limit(3)).all()
        return [(ids[0], ids[1]), (ids[1], ids[0])] if len(ids) == 2 else []

    def _check_partner(
        self,
        run: StoredRun,
        pair: tuple[int, int],
        joined: dict[int, int],
        misfits: dict[tuple[int, int], str],
    ) -> None:
        log, dump = pair
        if joined.get(log) != dump:
            cause = f" ({misfits[pair]})" if pair in misfits else ""
            raise ConflictError(
                run.file,
                f"it does not go with the run {self._model.name}@{self._options.run}{cause}. "
                f"Choose another name with {option('run')}, or pass {option('replace', True)}",
            )
        self._writer.update(s.run, dump, name=self._options.run)

    def _explain(
        self, log: StoredRun, given: Sequence[tuple[int, int]], misfits: dict[tuple[int, int], str]
    ) -> None:
        """Say why a log stays a run of its own, naming the dump that came nearest to fitting."""
        from etdb.ingest.link.runs.phases.pairing import OTHER_TIMES

        tried = [pair for pair in misfits if pair[0] == log.id]
        if not tried:
            return
        pair = max(tried, key=lambda each: (each in given, misfits[each] == OTHER_TIMES, each))
        [dump] = rows_with(self._writer.connection, s.run.c.id, pair[1])
        message = f"{log.file} is a run of its own, as it does not fit the run {dump.name}"
        message += f": {misfits[pair]}"
        if misfits[pair] == OTHER_TIMES:
            message += f". To divide that run by it anyway, load it with {option('run', dump.name)}"
        (warn if pair in given else note)(message)


def find_dump(connection: sa.Connection, options: LoadOptions) -> tuple[Model, Row]:
    """Return the stored run that the options name. They need not name a model's only dump."""
    name = f"{options.model or ''}@{options.run}" if options.run else options.model
    model, named = names.find(connection, name)
    timed = set(
        connection.scalars(
            sa.select(s.pattern.c.run_id).join(s.run).where(s.run.c.model_id == model.id)
        )
    )
    runs = [named] if named else names.runs_of(connection, model.id)
    dumps = [run for run in runs if run.id in timed and not run.is_estimated]
    if not dumps:
        subject = f"the run {named.name}" if named else f"model {model.name!r}"
        raise UsageError(f"{option('prompt_tokens')} divides a dump, and {subject} has none")
    if len(dumps) > 1:
        choices = names.listed([run.name for run in dumps])
        raise UsageError(f"say with {option('run')} which run the prompts are of: {choices}")
    return Model(model.id, model.name), dumps[0]


def describe_phases(connection: sa.Connection, model: Model, run: Row) -> str | None:
    """Return what phases a run has and how they are known, or None if it is not of an LLM."""
    subject = f"Phases of {model.name}@{run.name}"
    generations = rows_with(connection, s.generation.c.run_id, run.id)
    if not generations:
        return f"{subject}: none. {sentence(run.phase_note)}" if run.phase_note else None
    measured = [each for each in generations if not each.is_warmup]
    i = s.iteration.c
    is_call = (i.phase == PREFILL) & i.token_count.is_distinct_from(0) & ~i.is_warmup
    calls = connection.scalar(sa.select(sa.func.count()).where(i.run_id == run.id, is_call))
    lengths = [each.prompt_tokens for each in measured]
    prefill = "an unknown number of tokens" if None in lengths else counted(sum(lengths), "token")
    parts = [
        f"prefill of {prefill}" + (f" in {counted(calls, 'call')}" if calls else ""),
        counted(sum(each.generated_tokens for each in measured), "decode step"),
    ]
    text = " and ".join(parts if calls or None not in lengths else parts[1:])
    text += f", in {len(measured):,} generations" if len(measured) > 1 else ""
    text += ", after a warm-up pass" if len(measured) < len(generations) else ""
    text = f"{subject}, {_SOURCES[generations[0].basis]}: {text}."
    return f"{text} {sentence(run.phase_note)}" if run.phase_note else text
