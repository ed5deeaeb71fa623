"""Answer `quantization`: list the quantizers, and rank them if there are torch and inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pandas as pd
import sqlalchemy as sa

from etdb.accuracy.device.stored_graph import read_graph
from etdb.errors import NoDataError, UsageError
from etdb.extras import require
from etdb.notes import collect_notes, log_note, note, warn
from etdb.options import require_choice
from etdb.quantization import QUANTIZATION_BY, tables
from etdb.quantization.inputs import (
    Inputs,
    InputSignature,
    given_inputs,
    random_inputs,
    stored_inputs,
)
from etdb.quantization.saving import Evaluation, save
from etdb.queries.folding import asked_folding, require_foldable
from etdb.queries.quantization.listing import listing, quantized_stages
from etdb.store import Store, names
from etdb.store import schema as s
from etdb.store.folding import Folding, read_folding
from etdb.store.rows import Row
from etdb.text.arguments import option
from etdb.values.frames import public_columns

if TYPE_CHECKING:
    from etdb.quantization.simulator import Simulator


@dataclass(frozen=True)
class QuantizationOptions:
    """See `Database.quantization`."""

    reference: str | None = None
    by: str = "quantizer"
    inputs: Sequence[Any] = ()
    method: str | None = None
    list_only: bool = False
    progress: Callable[[str], None] | None = None
    target: float | None = None
    save: bool = False
    fold: bool = False

    def __post_init__(self) -> None:
        require_choice("by", self.by, QUANTIZATION_BY)
        if self.target is not None and not 0 < self.target < 1:
            raise UsageError(
                f"{option('target')} is a relative error between 0 and 1, such as 0.05 for 5%"
            )
        if self.target is not None and self.by != "quantizer":
            raise UsageError(
                f"{option('target')} gives a table of its own; leave out {option('by')}"
            )
        if self.fold and self.target is not None:
            raise UsageError(
                f"{option('target')} chooses single layers; leave out {option('fold', True)}"
            )
        if self.fold:
            require_foldable(self.by, ("quantizer", "module"))
        if self.list_only and self.needs_evaluation:
            raise UsageError(
                f"{option('list_only', True, '--list')} evaluates nothing, so it takes no inputs, "
                f"float build, {option('by', 'output')}, {option('target')} or {option('save')}"
            )

    @property
    def needs_evaluation(self) -> bool:
        """Whether a plain list would ignore something that was asked for."""
        is_given = self.reference is not None or self.target is not None
        return bool(self.inputs) or is_given or self.by == "output" or self.save


def without_evaluating(
    connection: sa.Connection, name: str | None, by: str, method: str | None, **_: object
) -> pd.DataFrame:
    """Return the list for the report, the workbook and the browser, which evaluate nothing."""
    listed = listing(connection, name, method)
    if by == "output":
        raise NoDataError("the outputs' error takes an evaluation; run `etdb quantization`")
    return tables.group(listed, by)


def quantization(store: Store, name: str | None, options: QuantizationOptions) -> pd.DataFrame:
    if options.save:
        return _saved(store, name, options)
    with store.reading() as connection:
        listed = _listing(connection, name, options)
        headline = listed.attrs["headline"]
        if not options.list_only:
            try:
                return _evaluated(connection, name, listed, options)
            except NoDataError as error:
                if options.needs_evaluation:
                    raise
                warn(f"the quantizers are listed, and not ranked: {error}")
                headline = f"Harm is not measured: {error}. {listed.attrs['summary']}"
        table = _grouped(connection, name, tables.with_measures(listed, {}, None), options)
    table.attrs["headline"] = headline
    return table


def _grouped(
    connection: sa.Connection, name: str | None, table: pd.DataFrame, options: QuantizationOptions
) -> pd.DataFrame:
    grouped = tables.group(table, options.by)
    if options.fold:
        grouped = tables.fold(
            grouped, asked_folding(connection, names.find(connection, name)[0].id)
        )
    return public_columns(grouped)


def _folding(connection: sa.Connection, name: str | None) -> Folding:
    return read_folding(connection, names.find(connection, name)[0].id)


def _listing(
    connection: sa.Connection, name: str | None, options: QuantizationOptions
) -> pd.DataFrame:
    try:
        return listing(connection, name, options.method, with_kinds=True)
    except NoDataError as error:
        if options.reference is None or not _is_quantized(connection, options.reference):
            raise
        raise NoDataError(f"{error}. Name the quantized build first, and then the float") from None


def _is_quantized(connection: sa.Connection, name: str) -> bool:
    model, _ = names.find(connection, name)
    query = _stages().join(s.quantizer, s.quantizer.c.stage_id == s.stage.c.id)
    return connection.execute(query.where(s.model.c.id == model.id).limit(1)).first() is not None


def _evaluated(
    connection: sa.Connection, name: str | None, listed: pd.DataFrame, options: QuantizationOptions
) -> pd.DataFrame:
    simulator = open_simulator(connection, name, options)
    from etdb.quantization.advice.answer import advise
    from etdb.quantization.ranking import outputs_frame, rank

    if options.target is not None:
        return advise(connection, simulator, options.target)
    if options.by == "output":
        return outputs_frame(simulator, simulator.errors())
    ranking, _ = rank(simulator, listed, _folding(connection, name))
    return _grouped(connection, name, ranking, options)


def _saved(store: Store, name: str | None, options: QuantizationOptions) -> pd.DataFrame:
    """Work out every table and store them all. Return the one that was asked for."""
    with store.writing() as writer:  # Refuse a read-only database before minutes of work.
        writer.connection.execute(sa.delete(s.quantization_result).where(sa.false()))
    with store.reading() as connection, collect_notes() as notes:
        listed = _listing(connection, name, options)
        simulator = open_simulator(connection, name, options)
        from etdb.quantization.advice.answer import advise
        from etdb.quantization.ranking import outputs_frame, rank

        ranking, errors = rank(simulator, listed, _folding(connection, name))
        outputs = outputs_frame(simulator, errors)
        steps = None if options.target is None else advise(connection, simulator, options.target)
    for message, level in notes.items():
        log_note(level, message)
    inputs = simulator.inputs.description
    result = Evaluation(ranking, outputs, steps, options.reference, inputs, notes)
    with store.writing() as writer:
        save(writer, simulator.stage.id, result)
    note("saved, for findings, the report and the view quantization_harm")
    if steps is not None:
        return steps
    with store.reading() as connection:
        return outputs if options.by == "output" else _grouped(connection, name, ranking, options)


def open_simulator(
    connection: sa.Connection, name: str | None, options: QuantizationOptions
) -> Simulator:
    """Choose the method, the float build and the inputs. Only then is torch imported."""
    if not options.needs_evaluation and find_spec("torch") is None:
        raise NoDataError('that takes torch (pip install ".[torch]")')
    stage = _choose_stage(connection, name, options.method)
    float_stage = _float_stage(connection, options.reference, stage)
    graph = read_graph(connection, stage.id)
    signature = InputSignature(connection, graph, stage)
    if options.inputs:
        inputs: Inputs | None = given_inputs(signature, options.inputs)
    else:
        inputs = stored_inputs(connection, signature, stage.method_id) or random_inputs(signature)
    if inputs is None:
        flag = option("inputs", flag="--input")
        raise NoDataError(f"no inputs of {stage.method} are stored; give some with {flag}")
    progress = options.progress or (lambda step: None)
    progress("Reading the weights")
    require("torch", "torch")
    from etdb.quantization.prepare import prepare

    return prepare(connection, stage, graph, float_stage, inputs, progress)


def _stages() -> sa.Select[Any]:
    labels = s.method.c.name.label("method"), s.model.c.name.label("model")
    return sa.select(s.stage, *labels).select_from(s.stage.join(s.method).join(s.model))


def _choose_stage(connection: sa.Connection, name: str | None, method: str | None) -> Row:
    """Return the listed stage of the method to evaluate: the only quantized one, or forward."""
    model, _ = names.find(connection, name)
    ids = [stage.id for stage in quantized_stages(connection, model, method)]
    stages = {row.method: row for row in connection.execute(_stages().where(s.stage.c.id.in_(ids)))}
    if len(stages) == 1:
        return next(iter(stages.values()))
    choice = f"{option('method')} chooses among {names.listed(sorted(stages))}"
    if "forward" not in stages:
        raise NoDataError(f"one method is evaluated at a time; {choice}")
    note(f"only forward is evaluated; {choice}")
    return stages["forward"]


def _float_stage(connection: sa.Connection, reference: str | None, quantized: Row) -> Row | None:
    """Return the earliest stage of the float build that has weights."""
    if reference is None:
        return None
    model, _ = names.find(connection, reference)
    if model.name == quantized.model:
        raise UsageError(f"both names are {model.name!r}; the second is for its float build")
    has_weights = sa.select(s.value.c.id).join(s.tensor).where(s.value.c.stage_id == s.stage.c.id)
    query = _stages().where(s.model.c.id == model.id, has_weights.exists())
    stages = connection.execute(query.order_by(s.stage.c.name != "aten", s.stage.c.id)).all()
    if not stages:
        raise NoDataError(f"model {model.name!r} has no weights stored; load its ETRecord or .pt2")
    return next((row for row in stages if row.method == quantized.method), stages[0])
