"""Store a ranking, the outputs' errors and the advice, for `etdb quantization --save`."""

import logging
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.output.cells import rows_of
from etdb.store import schema as s
from etdb.store.rows import rows_with
from etdb.store.writer import Writer


class Evaluation(NamedTuple):
    ranking: pd.DataFrame
    outputs: pd.DataFrame
    #: The advice, if a target was given.
    steps: pd.DataFrame | None
    float_model: str | None
    #: The inputs, in words.
    inputs: str
    #: The logging level of each note and warning.
    notes: Mapping[str, int]


def save(writer: Writer, stage_id: int, result: Evaluation) -> None:
    """Replace the saved result of the stage's method."""
    ranking, outputs, steps, float_model, inputs, notes = result
    stages = rows_with(writer.connection, s.stage.c.id, stage_id)
    if not stages:
        raise NoDataError("the model was removed or replaced meanwhile, so nothing is saved")
    of_method = sa.select(s.stage.c.id).where(s.stage.c.method_id == stages[0].method_id)
    writer.delete(s.quantization_result, s.quantization_result.c.stage_id.in_(of_method))
    advice = {} if steps is None else steps.attrs
    result_id = writer.add(
        s.quantization_result,
        stage_id=stage_id,
        float_model=float_model,
        inputs=inputs,
        headline="\n".join([ranking.attrs["headline"], *ranking.attrs["lines"]]),
        target_error=advice.get("target"),
        advice="\n".join([advice["headline"], *advice["lines"]]) if advice else None,
        code=advice.get("code"),
        saved_at=datetime.now(timezone.utc).isoformat(timespec="seconds"),
    )
    said = [{"message": text, "is_warning": n >= logging.WARNING} for text, n in notes.items()]
    for table, rows in (
        (s.quantizer_result, rows_of(ranking[ranking["method"] == outputs["method"].iloc[0]])),
        (s.output_result, rows_of(outputs)),
        (s.advice_step, [] if steps is None else rows_of(steps)),
        (s.quantization_note, said),
    ):
        for position, row in enumerate(rows):
            cells = {**row, "result_id": result_id, "position": position}
            writer.add_keyed(table, **{column.name: cells[column.name] for column in table.c})
