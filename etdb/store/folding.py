"""Read which of a model's modules are repeats of one block, for `--fold`."""

from collections import defaultdict
from collections.abc import Mapping

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.sharing import shared
from etdb.values.module_paths import nearest


class Folding:
    """Maps `layers.0.mlp`, `layers.1.mlp` and so on to `layers.*.mlp`."""

    def __init__(self, folded_paths: Mapping[str, str]) -> None:
        #: The folded path of each module that is, or is inside, a repeated block.
        self.folded_paths = dict(folded_paths)
        self._members: dict[str, list[str]] = defaultdict(list)
        for path in sorted(folded_paths, key=lambda path: (len(path), path)):
            self._members[folded_paths[path]].append(path)

    def __bool__(self) -> bool:
        """Whether the model has any repeated block."""
        return bool(self.folded_paths)

    def fold(self, path: str) -> str:
        """Fold the path of a module, or of a weight in one. Any other label is returned as it is.

        Cutting a path to a depth before or after folding it gives the same result.
        """
        module = nearest(path, self.folded_paths)
        return self.folded_paths.get(module, "") + path[len(module) :]

    def members(self, folded: str) -> list[str]:
        """Return the paths that fold to `folded`, in the order of their numbers."""
        module = nearest(folded, self._members)
        return [path + folded[len(module) :] for path in self._members.get(module, [""])]

    def instances(self, folded: str) -> int:
        """Count the modules that fold to `folded`: 1 for a label that is not a repeated block's."""
        return len(self.members(folded))


def read_folding(connection: sa.Connection, model_id: int) -> Folding:
    return shared(_read, connection, model_id)


def _read(connection: sa.Connection, model_id: int) -> Folding:
    columns = s.module.c
    query = sa.select(columns.path, columns.folded_path).where(
        columns.model_id == model_id, columns.folded_path != columns.path
    )
    return Folding({row.path: row.folded_path for row in connection.execute(query)})
