"""The names under which models are merged. `OLD` is in any database, `OLD@OTHER` in that one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from etdb.errors import UsageError
from etdb.ingest.importers.options import LoadOptions
from etdb.merge.others import Other
from etdb.store.names import unknown
from etdb.text.paths import shown


class Renaming:
    def __init__(self, rename: Mapping[str, str], others: Sequence[Other]) -> None:
        self._others = others
        self._new: dict[tuple[str, str | None], str] = {}
        for old, new in rename.items():
            LoadOptions(model=new)  # Refuses a name that a load would.
            model, is_narrowed, location = old.partition("@")
            where = shown(location) if is_narrowed else None
            self._require(model, where)
            self._new[model, where] = new

    def _require(self, model: str, where: str | None) -> None:
        meant = [other for other in self._others if where in (None, other.name)]
        models = sorted({name for other in meant for name in other.model_names})
        if not meant:
            error = unknown("database to merge", where or "", [o.name for o in self._others])
            raise UsageError(f"--rename: {error}")
        if model not in models:
            raise UsageError(f"--rename: {unknown('model to merge', model, models)}")

    def new_name(self, other: Other, model: str) -> str:
        return self._new.get((model, other.name)) or self._new.get((model, None), model)

    def spelling(self, database: str, model: str) -> str:
        """The OLD that means this database's model and no other's."""
        is_alone = sum(model in other.model_names for other in self._others) == 1
        return model if is_alone else f"{model}@{database}"
