"""Derive the rows and columns that the views need and SQL cannot compute.

A load or a merge does this for each model that it changes, and an upgrade for every model. So each
function reads only stored rows, and overwrites whatever it wrote before.
"""

from etdb.ingest.link.derived.memory import derive_memory
from etdb.ingest.link.derived.ram import derive_ram
from etdb.ingest.link.derived.reasons import derive_reasons
from etdb.ingest.link.derived.repeats import derive_modules
from etdb.ingest.link.work import derive_work
from etdb.store import labels
from etdb.store import schema as s
from etdb.store.ranges import read_ranges
from etdb.store.writer import Writer


def derive_model(writer: Writer, model_id: int) -> None:
    derive_reasons(writer, model_id)
    derive_memory(writer, model_id)
    derive_ram(writer, model_id)
    _derive_range_owners(writer, model_id)
    derive_modules(writer, model_id)
    derive_work(writer, model_id)


def _derive_range_owners(writer: Writer, model_id: int) -> None:
    rows = []
    for item in read_ranges(writer.connection, model_id):
        modules = item.modules
        kind = {0: labels.OTHER, 1: labels.MODULE}.get(len(modules), labels.SHARED)
        owner = labels.shared_label(modules) or item.description
        rows.append({"id": item.id, "owner_name": owner, "owner_kind": kind})
    writer.update_many(s.byte_range, rows)
