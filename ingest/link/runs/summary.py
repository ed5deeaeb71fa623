"""The `summary` rows: every grouping of a run's time, worked out once so that reading is quick."""

from __future__ import annotations

from itertools import repeat

from etdb.ingest.link.runs.verification import undo_false_splits
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.samples import Samples
from etdb.store.writer import Writer
from etdb.timing.groups import GROUPINGS, groups_of
from etdb.timing.instances import Instances
from etdb.timing.measure import Measurements
from etdb.timing.recording import Recording


def write_summary(writer: Writer, run: Row, samples: dict[int, Samples] | None = None) -> None:
    writer.delete(s.summary, s.summary.c.run_id == run.id)
    measurements = Measurements(Recording(writer.connection, run), samples=samples)
    if undo_false_splits(writer, measurements):
        measurements = Measurements(Recording(writer.connection, run), samples=samples)
    recording = measurements.recording
    for by in GROUPINGS:
        groups = groups_of(recording, by)
        figures = measurements.figures(groups, by)
        writer.add_columns(
            s.summary,
            id=writer.new_ids(s.summary, len(groups)),
            run_id=[run.id] * len(groups),
            grouped_by=[by] * len(groups),
            method_name=[group.method for group in groups],
            name=[group.name for group in groups],
            instruction_position=[group.instruction for group in groups],
            operator_id=[group.operator_id for group in groups],
            **{name: list(map(dict.get, figures, repeat(name))) for name in set().union(*figures)},
        )
    for by, method, name, row in Instances(measurements).rows():
        writer.add(s.summary, run_id=run.id, grouped_by=by, method_name=method, name=name, **row)
