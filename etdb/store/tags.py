"""Read and write the tags of models and runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from etdb.notes import note
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.text.paths import without_passwords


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
        return as_stored(wanted).items() <= self.of(model_id, run_id).items()


def as_stored(tags: Mapping[str, str]) -> dict[str, str]:
    """Return the tags without the password of any URL in their names and values."""
    return {without_passwords(name): without_passwords(value) for name, value in tags.items()}


def set_tags(
    writer: Writer, model_id: int, run_ids: Sequence[int], tags: Mapping[str, str]
) -> None:
    """Tag the runs or, if there is none, the model. Other tags stay."""
    given, tags = tags, as_stored(tags)
    for name, value in sorted(tags.items() - given.items()):
        note(f"a password is never stored, so the tag is {name}={value}")
    owners: Sequence[int | None] = run_ids or [None]
    for run_id in owners if tags else ():
        query = sa.select(s.tag).where(s.tag.c.model_id == model_id, s.tag.c.run_id == run_id)
        ids = {row.name: row.id for row in writer.connection.execute(query)}
        for name, value in tags.items():
            if name in ids:
                writer.update(s.tag, ids[name], tag_value=value)
            else:
                writer.add(s.tag, model_id=model_id, run_id=run_id, name=name, tag_value=value)
