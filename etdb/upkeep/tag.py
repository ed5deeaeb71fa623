"""Change the tags of a model or a run after it was loaded."""

from collections.abc import Mapping, Sequence

import pandas as pd
import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.ingest.importers.options import LoadOptions
from etdb.store import Store, names
from etdb.store import schema as s
from etdb.store.tags import Tags, as_stored, set_tags
from etdb.text.paths import without_passwords
from etdb.values.frames import frame


def tag(store: Store, name: str, tags: Mapping[str, str], remove: Sequence[str]) -> pd.DataFrame:
    if not tags and not remove:
        with store.reading() as connection:
            return _tags_frame(connection, name)
    LoadOptions(tags=dict(tags))  # Check the tags as a load does.
    remove = list(map(without_passwords, remove))
    if both := sorted(as_stored(tags).keys() & set(remove)):
        raise UsageError(f"the tag {both[0]!r} cannot be both set and removed")
    with store.writing() as writer:
        model, run = names.find(writer.connection, name)
        run_id = run and run.id
        stored = Tags(writer.connection)
        for key in remove:
            if key in stored.own(model.id, run_id):
                continue
            if key in stored.of(model.id, run_id):
                raise UsageError(f"the tag {key!r} is the model's; remove it from {model.name}")
            raise names.unknown(f"tag of {name}", key, list(stored.own(model.id, run_id)))
        t = s.tag.c
        writer.delete(s.tag, t.model_id == model.id, t.run_id == run_id, t.name.in_(remove))
        set_tags(writer, model.id, [run.id] if run else [], tags)
        return _tags_frame(writer.connection, name)


def _tags_frame(connection: sa.Connection, name: str) -> pd.DataFrame:
    model, run = names.find(connection, name)
    tags = Tags(connection)
    of_run = tags.own(model.id, run.id) if run else {}
    rows = (
        (key, value, "run" if key in of_run else "model")
        for key, value in sorted(tags.of(model.id, run and run.id).items())
    )
    return frame(rows, {"tag": str, "value": str, "belongs_to": str})
