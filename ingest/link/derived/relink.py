"""Give a model that was linked before there were quantizers the links of a fresh load."""

import sqlalchemy as sa

from etdb.ingest.link.facts import read_facts
from etdb.ingest.link.quantizers import link_quantizers, quantized_stages
from etdb.ingest.link.runs.summary import write_summary
from etdb.ingest.link.structure.origins import link_origins
from etdb.ingest.link.structure.weights import link_weights
from etdb.store import names
from etdb.store import schema as s
from etdb.store.writer import Writer


def relink_quantizers(writer: Writer, model_id: int) -> None:
    """Find the quantizers, and redo the links and summaries that depend on operators' modules."""
    methods = read_facts(writer.connection, model_id)
    quantized = [method for method in methods if quantized_stages(writer.connection, method.id)]
    for method in methods:
        link_quantizers(writer, method.id)
    for method in quantized:
        link_origins(writer, method.id)
    link_weights(writer, model_id, methods)
    for run in names.runs_of(writer.connection, model_id) if quantized else ():
        if writer.connection.scalar(sa.select(sa.exists().where(s.summary.c.run_id == run.id))):
            write_summary(writer, run)
