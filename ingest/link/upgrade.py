"""Fill in what the migrations added. `etdb.store.version` calls this after the last one."""

import sqlalchemy as sa

from etdb.ingest.link.derived import derive_model
from etdb.ingest.link.facts import read_facts
from etdb.ingest.link.model import link_any_run, link_structure
from etdb.ingest.link.quantizers import link_quantizers
from etdb.ingest.link.runs.logged import link_logged
from etdb.ingest.link.structure.pairing import find_disagreement
from etdb.ingest.link.structure.weights import link_weights
from etdb.store import names
from etdb.store import schema as s
from etdb.store.writer import Writer


def derive_after_upgrade(connection: sa.Connection) -> None:
    writer = Writer(connection)
    for model_id in connection.scalars(sa.select(s.model.c.id)).all():
        _upgrade_model(writer, model_id)
    writer.flush()


def _upgrade_model(writer: Writer, model_id: int) -> None:
    methods = read_facts(writer.connection, model_id)
    # A model that a load would refuse keeps the links that it has.
    if not find_disagreement(writer.connection, model_id, methods):
        link_structure(writer, model_id, methods)
        for run in names.runs_of(writer.connection, model_id):
            link_any_run(writer, run, methods)
        return
    for method in methods:
        link_quantizers(writer, method.id)
    link_weights(writer, model_id, methods)
    derive_model(writer, model_id)
    # Which node a logged value belongs to decides what is blamed, and takes no samples to find.
    for run in names.runs_of(writer.connection, model_id):
        link_logged(writer, run, methods)
