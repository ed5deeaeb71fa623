"""Choose the run and the stages that a question is about."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from etdb.errors import NoDataError, UsageError
from etdb.notes import note, warn
from etdb.queries.failures.wording import failures_of, summary
from etdb.store import gaps, names
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.sharing import shared
from etdb.store.snapshots import has_snapshots, recorded_stages
from etdb.text.arguments import option
from etdb.timing.conditions import (
    has_stopped_clock,
    is_slowed_by_logging,
    run_caveats,
    warn_of_single_iterations,
)
from etdb.timing.phases import prompt_tokens_command
from etdb.values.stages import STAGES, TOSA_STAGE, stage_order

#: What makes a run a worse source of times than another, the least serious first.
_FLAWS = {1: "one slowed by logging values", 2: "an estimate", 3: "one whose clock never advanced"}


def timed_run(connection: sa.Connection, name: str | None, method: str | None) -> tuple[Row, Row]:
    """Call `choose_run`, and warn of whatever affects all of that run's times."""
    model, run = choose_run(connection, name, method)
    for caveat in shared(run_caveats, connection, model.name, run):
        warn(caveat)
    warn_of_single_iterations(connection, run, method)
    gaps.tell(connection, model.id, [gaps.PROGRAM])
    return model, run


def choose_run(connection: sa.Connection, name: str | None, method: str | None) -> tuple[Row, Row]:
    """Return the model and the named run, or else the latest run that timed `method`.

    A run that logged values, an estimate and one with a stopped clock are chosen only for want of
    a better.
    """
    return shared(_choose_run, connection, name, method)


def _choose_run(connection: sa.Connection, name: str | None, method: str | None) -> tuple[Row, Row]:
    model, run = names.find(connection, name)
    query = _timed(model, run).order_by(names.run_loaded_at(), s.run.c.id)
    timed = connection.execute(query).all()
    runs = [] if timed else _unfailed_runs(connection, model, run)
    if runs and all(has_snapshots(connection, each) for each in runs):
        raise NoDataError(
            f"{model.name}@{runs[-1].name} has no timings: an msprobe dump or a capture records "
            "only values. For timings, load an ETDump"
        )
    whose = f"{model.name}@{run.name}" if run else f"model {model.name!r}"
    if not timed and _runs_with_generations(connection, model, run):
        raise NoDataError(
            f"{whose} has only a runner's log, which times no layer; `etdb llm` gives its rates. "
            "For layers, load an ETDump"
        )
    counted = sa.exists().where(s.run_counter.c.run_id.in_([each.id for each in runs]))
    if runs and connection.scalar(sa.select(counted)):
        raise NoDataError(
            f"{whose} has only a board's counters, which time no layer; `etdb counters` shows "
            "them. For layers, load an ETDump"
        )
    if not timed and run is not None:
        raise NoDataError(f"{model.name}@{run.name} timed no execution of a method")
    if not timed:
        raise NoDataError(f"model {model.name!r} has no timed run; load an ETDump of it")
    fitting = {row.run_id for row in timed if method in (None, row.method_name)}
    if not fitting:
        error = names.unknown("timed method", str(method), sorted({r.method_name for r in timed}))
        exists = any(row.name == method for row in names.methods_of(connection, model.id))
        raise NoDataError(str(error)) if exists else error
    in_order = dict.fromkeys(row.run_id for row in timed)
    chosen = _latest_sound(connection, model, [id_ for id_ in in_order if id_ in fitting])
    if set(_runs_with_generations(connection, model, run)[-1:]) - in_order.keys():
        note(f"using {model.name}@{chosen.name}, as the latest LLM run is only a runner's log")
    if run is None:
        _note_later_failure(connection, model, chosen)
    return model, chosen


def refuse_failed(connection: sa.Connection, model: Row, run: Row | None) -> None:
    """Raise if the user named a run that failed."""
    if run is not None:
        _unfailed_runs(connection, model, run)


def has_only_failed(connection: sa.Connection, name: str | None) -> bool:
    """Return whether the named run failed, or else every run of the model did."""
    try:
        _unfailed_runs(connection, *names.find(connection, name))
    except NoDataError:
        return True
    return False


def _unfailed_runs(connection: sa.Connection, model: Row, run: Row | None) -> list[Row]:
    """Return the named run, or else the model's, less those that failed. Raise if all did."""
    runs = [run] if run else names.runs_of(connection, model.id)
    failed = names.failed_runs(connection, model.id)
    if runs and all(each.id in failed for each in runs):
        name = f"{model.name}@{runs[-1].name}"
        why = summary(failures_of(connection, runs[-1].id))
        raise NoDataError(f"{name} failed, and so recorded nothing: {why}")
    return [each for each in runs if each.id not in failed]


def _note_later_failure(connection: sa.Connection, model: Row, chosen: Row) -> None:
    if failed := names.failed_runs(connection, model.id):
        latest = names.runs_of(connection, model.id, [chosen.id, *failed])[-1]
        if latest.id in failed:
            note(f"using {model.name}@{chosen.name}, as the later run {latest.name} failed")


def llm_run(connection: sa.Connection, name: str | None) -> tuple[Row, Row]:
    """Return the model and the named run, or else its latest with a prompt and a reply."""
    model, run = names.find(connection, name)
    if runs := _runs_with_generations(connection, model, run):
        return model, _latest_sound(connection, model, runs)
    if not timed_methods(connection, model, run):
        _unfailed_runs(connection, model, run)
        whose = f"{model.name}@{run.name}" if run else f"model {model.name!r}"
        raise NoDataError(
            f"{whose} has no timings of an LLM; load a runner's log or an ETDump, or record one "
            "with `etdb run --prompt-tokens N`"
        )
    _, run = choose_run(connection, name, None)
    why = f" ({run.phase_note})" if run.phase_note else ""
    raise NoDataError(
        f"{model.name}@{run.name} is not divided into prefill and decode{why}; if it ran an LLM, "
        f"give the prompt's length with `{prompt_tokens_command(model.name, run.name)}`, or load "
        "the runner's log into that run"
    )


def _runs_with_generations(connection: sa.Connection, model: Row, run: Row | None) -> list[int]:
    query = sa.select(s.run.c.id).where(sa.exists().where(s.generation.c.run_id == s.run.c.id))
    query = query.where(s.run.c.id == run.id if run else s.run.c.model_id == model.id)
    return list(connection.scalars(query.order_by(names.run_loaded_at(), s.run.c.id)))


def _latest_sound(connection: sa.Connection, model: Row, runs: list[int]) -> Row:
    """Return the last of the least flawed runs, and note the choice."""
    flaws = _flaws(connection, runs) if len(runs) > 1 else {runs[0]: 0}
    latest = min(reversed(runs), key=flaws.__getitem__)
    chosen = connection.execute(sa.select(s.run).where(s.run.c.id == latest)).one()
    using = f"using {model.name}@{chosen.name}, the latest"
    if worse := sorted({flaw for flaw in flaws.values() if flaw > flaws[latest]}):
        passed_over = " or ".join(_FLAWS[flaw] for flaw in worse)
        note(f"{using} {'' if chosen.is_estimated else 'measured '}run, rather than {passed_over}")
    elif len(runs) > 1:
        note(f"{using} of {len(runs):,} runs")
    return chosen


def _flaws(connection: sa.Connection, run_ids: Collection[int]) -> dict[int, int]:
    """Return each run's worst key of `_FLAWS`, or 0 if it has none."""
    flaw = sa.case(
        (has_stopped_clock(), 3), (s.run.c.is_estimated, 2), (is_slowed_by_logging(), 1), else_=0
    )
    rows = connection.execute(sa.select(s.run.c.id, flaw).where(among(s.run.c.id, run_ids)))
    return {row[0]: row[1] for row in rows}


def timed_methods(connection: sa.Connection, model: Row, run: Row | None) -> set[str]:
    """Return the methods that the run timed or, without a run, that any run of the model did."""
    return {row.method_name for row in connection.execute(_timed(model, run))}


def _timed(model: Row, run: Row | None) -> sa.Select[int, str, bool]:
    """Select the timed methods. A run on TOSA's reference model has executions but no events."""
    return (
        sa.select(s.pattern.c.run_id, s.pattern.c.method_name, s.run.c.is_estimated)
        .join(s.run)
        .where(s.run.c.id == run.id if run else s.run.c.model_id == model.id)
        .where(s.pattern.c.kind == "execute")
        .where(sa.exists().where(s.event.c.pattern_id == s.pattern.c.id))
    )


def check_warmup_and_depth(warmup: int, depth: int | None = None, by: str = "module") -> None:
    if warmup < 0:
        raise UsageError(f"{option('warmup')} cannot be negative, and is {warmup}")
    if depth is not None and (by != "module" or depth < 1):
        raise UsageError(f"{option('depth')} needs {option('by', 'module')}, and must be 1 or more")


def stages_of(connection: sa.Connection, model: Row, method: str | None) -> list[Row]:
    """Return the stages of a model or method in export order, each with its `method_name`."""
    methods = [row.id for row in names.methods_of(connection, model.id, method)]
    query = sa.select(s.stage, s.method.c.name.label("method_name")).join(s.method)
    stages = connection.execute(query.where(s.stage.c.method_id.in_(methods))).all()
    return sorted(stages, key=lambda stage: (stage.method_name, stage_order(stage.name)))


def _only_tosa_stage(partitions: list[Row]) -> list[Row]:
    """Return the TOSA stage if there is only one. One of several covers only part of a method."""
    found = sorted({row.name for row in partitions})
    if len(found) > 1:
        raise UsageError(
            f"there are only TOSA graphs; name one with {option('stage')}: {names.listed(found)}"
        )
    note(f"using the stage {found[0]}, as there is no other")
    return partitions


def chosen_stages(
    connection: sa.Connection, model: Row, method: str | None, stage: str | None
) -> list[Row]:
    """Return each method's named stage; by default its linked stage, or else its latest."""
    stages = stages_of(connection, model, method)
    if not stages:
        whose = f"model {model.name!r}" if method is None else f"method {method!r}"
        raise NoDataError(f"{whose} has no graph; load its ETRecord or its .pt2")
    if stage is None:
        stages = [row for row in stages if not row.name.startswith(TOSA_STAGE)] or _only_tosa_stage(
            stages
        )
        ranked = sorted(stages, key=lambda row: (row.is_linked, row.name in STAGES))
        latest = {row.method_name: row for row in ranked}
        return [latest[name] for name in sorted(latest)]
    named = [row for row in stages if row.name == stage]
    if not named:
        error = names.unknown("stage", stage, sorted({row.name for row in stages}, key=stage_order))
        raise NoDataError(str(error)) if stage in STAGES else error
    return named


def among(column: sa.ColumnElement[Any], ids: Collection[int]) -> sa.ColumnElement[bool]:
    """Return `column IN ids` with the ids inline, as they may exceed the limit on parameters."""
    return column.in_(sa.bindparam(None, list(ids), sa.Integer, literal_execute=True))


def shown_stages(
    connection: sa.Connection, name: str | None, method: str | None, stage: str | None
) -> list[Row]:
    """Return a run's recorded calls if it is named or the model has no graph; else the graphs."""
    model, run = names.find(connection, name)
    if run is not None:
        candidates = [run]
    elif stages_of(connection, model, None):
        candidates = []
    else:
        candidates = list(names.runs_of(connection, model.id))
    runs = [run for run in candidates if has_snapshots(connection, run)]
    if not runs:
        return chosen_stages(connection, model, method, stage)
    whose = f"{model.name}@{runs[-1].name}"
    if method is not None:
        raise UsageError(f"{whose} recorded steps, not methods; choose one with {option('stage')}")
    if len(runs) > 1:
        note(f"using {whose}, the latest of {len(runs):,} runs")
    query = recorded_stages(runs[-1].id).add_columns(sa.literal("").label("method_name"))
    stages = {row.name: row for row in connection.execute(query)}
    if stage is None:
        stage = next(iter(stages))
        if len(stages) > 1:
            note(f"showing {stage}; {option('stage')} takes any of: {names.listed(list(stages))}")
    if stage not in stages:
        raise names.unknown("stage", stage, list(stages))
    return [stages[stage]]
