"""A layer mapping, which gives for each class its children's names in the reference."""

import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from etdb.errors import InputError
from etdb.values.snapshots import Snapshot

MODEL = "TopLayer"


class Entry(NamedTuple):
    name: str
    line: int


@dataclass(frozen=True)
class Mapping:
    file: str
    text: str
    #: The line on which each class is named.
    owners: dict[str, int]
    #: By class and then by the target's name.
    children: dict[str, dict[str, Entry]]

    def translate(self, target: Snapshot) -> dict[str, str]:
        """Return the reference's module path for each of the target's."""
        classes = _classes([target])
        paths = {node.module for node in target.nodes}
        return {path: self._translated(path, classes) for path in paths}

    def _translated(self, path: str, classes: dict[str, str]) -> str:
        parts, result = path.split("."), []
        start = 0
        while start < len(parts):
            entries = self.children.get(classes.get(".".join(parts[:start]), ""), {})
            names = (".".join(parts[start:end]) for end in range(len(parts), start, -1))
            name = next((name for name in names if name in entries), parts[start])
            result.append(entries[name].name if name in entries else name)
            start += name.count(".") + 1
        return ".".join(result)

    def check(self, targets: Iterable[Snapshot], references: Iterable[Snapshot]) -> None:
        """Raise `InputError` for a name that occurs in no step or rank."""
        classes, reference_classes = _classes(targets), _classes(references)
        names, reference_names = _names_beneath(classes), _names_beneath(reference_classes)
        # A class's children can only be looked up once its own path is known to be right.
        for owner in sorted(self.children, key=lambda name: _depth(name, classes)):
            line = self.owners[owner]
            self._require(owner, line, set(classes.values()), "the target has no class")
            paths = [path for path in classes if classes[path] == owner]
            mapped = {self._translated(path, classes) for path in paths} & reference_names.keys()
            mapped = mapped or {path for path, name in reference_classes.items() if name == owner}
            known = {name for path in paths for name in names.get(path, ())}
            offered = {name for path in mapped for name in reference_names.get(path, ())}
            for name, entry in self.children[owner].items():
                self._require(name, entry.line, known, f"the target's {owner} has no layer")
                self._require(
                    entry.name, entry.line, offered, f"the reference's {owner} has no layer"
                )

    def _require(self, name: str, line: int, names: Collection[str], problem: str) -> None:
        if name not in names:
            normalised = {_normalised(each): each for each in sorted(names)}
            nearest = get_close_matches(_normalised(name), normalised, 1, cutoff=0)
            hint = f"the nearest is {normalised[nearest[0]]!r}" if nearest else "none is recorded"
            raise InputError(self.file, f"line {line}: {problem} {name!r}; {hint}")


def _normalised(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _classes(snapshots: Iterable[Snapshot]) -> dict[str, str]:
    """Return each module's class by path. A container that is never called is left out."""
    nodes = (node for snapshot in snapshots for node in snapshot.nodes)
    return {node.module: node.op or "" for node in nodes if node.kind == "module"} | {"": MODEL}


def _depth(owner: str, classes: dict[str, str]) -> int:
    depths = (path.count(".") + bool(path) for path in classes if classes[path] == owner)
    return min(depths, default=0)


def _names_beneath(paths: Iterable[str]) -> dict[str, set[str]]:
    """Return, for each path, the relative paths of everything below it."""
    names: dict[str, set[str]] = {}
    for path in filter(None, paths):
        parts = path.split(".")
        for start in range(len(parts)):
            onward = (".".join(parts[start:end]) for end in range(start + 1, len(parts) + 1))
            names.setdefault(".".join(parts[:start]), set()).update(onward)
    return names
