"""Write the tags of models and runs."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.writer import Writer


def set_tags(
    writer: Writer, model_id: int, run_ids: Sequence[int], tags: Mapping[str, str]
) -> None:
    """Tag the runs or, if there is none, the model. Other tags stay."""
    owners: Sequence[int | None] = run_ids or [None]
    for run_id in owners if tags else ():
        query = sa.select(s.tag).where(s.tag.c.model_id == model_id, s.tag.c.run_id == run_id)
        ids = {row.name: row.id for row in writer.connection.execute(query)}
        for name, value in tags.items():
            if name in ids:
                writer.update(s.tag, ids[name], tag_value=value)
            else:
                writer.add(s.tag, model_id=model_id, run_id=run_id, name=name, tag_value=value)
