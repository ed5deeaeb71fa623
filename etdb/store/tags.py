"""Read and write the tags of models and runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.writer import Writer


class Tags:
    """All stored tags. A run inherits its model's, unless it has one of the same name."""

    def __init__(self, connection: sa.Connection) -> None:
        self._own: dict[tuple[int, int | None], dict[str, str]] = defaultdict(dict)
        t = s.tag.c
        query = sa.select(t.model_id, t.run_id, t.name, t.tag_value).order_by(t.name)
        for model_id, run_id, name, value in connection.execute(query):
            self._own[model_id, run_id][name] = value

    def own(self, model_id: int, run_id: int | None) -> dict[str, str]:
        return self._own.get((model_id, run_id), {})

    def of(self, model_id: int, run_id: int | None) -> dict[str, str]:
        return self.own(model_id, None) | self.own(model_id, run_id)

    def match(self, model_id: int, run_id: int | None, wanted: Mapping[str, str]) -> bool:
        return wanted.items() <= self.of(model_id, run_id).items()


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
