"""The tags that apply to each model and run."""

from collections import defaultdict
from collections.abc import Mapping

import sqlalchemy as sa

from etdb.store import schema as s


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
