"""Fold two builds' repeated blocks to the same names, though they may have different numbers."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from etdb.notes import note
from etdb.queries.diff.builds import Change
from etdb.store import schema as s
from etdb.store.folding import Folding, read_folding
from etdb.store.labels import TOP_LEVEL, module_label
from etdb.values.module_paths import is_inside


class Blocks:
    """A build with one layer has no repeats of its own, so each side also takes the other's."""

    def __init__(self, connection: sa.Connection, model_ids: Sequence[int], fold: bool) -> None:
        """With `fold`, say so if there is nothing to fold."""
        base, new = (read_folding(connection, id_) for id_ in model_ids)
        self.folding = Folding(base.folded_paths | new.folded_paths)
        if fold and not self.folding:
            note("nothing is folded: the loaded files of neither build show repeated blocks")
        #: For each side, the folding of just the modules that it has.
        self._sides = []
        #: For each side, every name that a row of its modules can have, at any depth.
        self._names: list[set[str]] = []
        for id_ in model_ids:
            query = sa.select(s.module.c.path).where(s.module.c.model_id == id_)
            paths = connection.scalars(query).all()
            names = {
                module_label(path, depth)
                for path in paths
                for depth in range(1, path.count(".") + 2)
            }
            self._names.append(names | set(map(self.folding.fold, names)))
            folded = ((path, self.folding.fold(path)) for path in paths)
            self._sides.append(Folding({path: name for path, name in folded if name != path}))

    def instances(self, folded: str) -> tuple[int, int]:
        """Count the modules that fold to this name, on each side."""
        base, new = (side.instances(folded) for side in self._sides)
        return base, new

    def lacks(self, module: str) -> tuple[bool, bool]:
        """Return whether each side is known not to have the module. One with no graph may."""
        base, new = (bool(own) and module not in own and module != TOP_LEVEL for own in self._names)
        return base, new

    def resized(self) -> dict[str, tuple[int, int]]:
        """Return the outermost blocks of which both builds have some, but not the same number."""
        base, new = (set(side.folded_paths.values()) for side in self._sides)
        found: dict[str, tuple[int, int]] = {}
        for name in sorted(base & new):
            is_block = "*" in name.rpartition(".")[2]
            if is_block and not any(is_inside(name, outer) for outer in found):
                counts = self.instances(name)
                found |= {name: counts} if counts[0] != counts[1] else {}
        return found

    def holds(self, block: str, modules: Iterable[str]) -> bool:
        """Return whether any of the modules is in an instance of the folded block."""
        return any(is_inside(self.folding.fold(module), block) for module in modules)

    def changes(self) -> list[Change]:
        return [Change(f"instances of {name}", *counts) for name, counts in self.resized().items()]
