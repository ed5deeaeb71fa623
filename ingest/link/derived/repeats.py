"""Find a model's repeated blocks, and write the `module` table with each one's folded path.

Siblings fold when their names differ only by a number and they are of one kind. A number alone is
weak evidence: `conv1` and `conv2`, or the members of a `Sequential`, each have a job of their own.
`_are_repeats` says what else is needed.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Writer

#: Classes that say nothing of what a module computes.
_CONTAINERS = (None, "Sequential", "ModuleList", "ModuleDict", "Module")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})")
#: Below this depth the rest of a path is one name, since each level stores its whole path.
_MAX_DEPTH = 64

_OF_STAGES = """
FROM method JOIN stage ON stage.method_id = method.id JOIN {0} ON {0}.stage_id = stage.id
WHERE method.model_id = :model
"""
_CLASSES = f"""
SELECT DISTINCT graph.module, graph.class_name {_OF_STAGES.format("graph")}
    AND graph.kind = 'module'
"""
_GRAPH_WEIGHTS = f"""
SELECT DISTINCT value.qualified_name, value.shape {_OF_STAGES.format("value")}
    AND value.kind IN ('parameter', 'buffer') AND value.qualified_name IS NOT NULL
"""
_STORED_WEIGHTS = """
SELECT DISTINCT byte_use.module, byte_use.shape, byte_use.role
FROM method JOIN byte_use ON byte_use.method_id = method.id
WHERE method.model_id = :model AND byte_use.module IS NOT NULL
"""
_PLANNED = """
SELECT DISTINCT program_tensor.graph_module
FROM method JOIN program_tensor ON program_tensor.method_id = method.id
WHERE method.model_id = :model AND program_tensor.graph_module IS NOT NULL
"""


class ModuleNode:
    """A node of the tree of modules."""

    def __init__(self, path: str = "", name: str = "") -> None:
        self.path = path
        self.name = name
        self.class_name: str | None = None
        self.children: dict[str, ModuleNode] = {}
        #: The shapes of its own weights.
        self.shapes: set[str] = set()
        numbered = _NUMBERED.fullmatch(self.name)
        #: `block_` and 3 for `block_3`. The number is None if the name does not end in one.
        self.stem = numbered[1] if numbered else self.name
        self.number = int(numbered[2]) if numbered else None

    def at(self, path: str) -> "ModuleNode":
        """Return the module at a path below this one, adding it if it is new."""
        module = self
        for name in filter(None, path.split(".", _MAX_DEPTH)):
            if name not in module.children:
                module.children[name] = ModuleNode(f"{module.path}.{name}".lstrip("."), name)
            module = module.children[name]
        return module

    def kind(self) -> Hashable:
        """Return its class or, if that is unknown or a container, what it holds."""
        if self.class_name not in _CONTAINERS:
            return self.class_name
        return frozenset((child.stem, child.kind()) for child in self.children.values())

    def weights(self) -> set[tuple[str, str]]:
        """Return the shapes of all the weights in it, each with its path from here."""
        found = {("", shape) for shape in self.shapes}
        for name, child in self.children.items():
            found.update((f"{name}.{path}", shape) for path, shape in child.weights())
        return found


def derive_modules(writer: Writer, model_id: int) -> None:
    folded = dict(folded_paths(_read_tree(writer.connection, model_id)))
    instances = Counter(folded.values())
    writer.connection.execute(s.module.delete().where(s.module.c.model_id == model_id))
    for path, name in sorted(folded.items()):
        writer.add_keyed(
            s.module, model_id=model_id, path=path, folded_path=name, instances=instances[name]
        )


def _read_tree(connection: sa.Connection, model_id: int) -> ModuleNode:
    """Build the tree from the graphs, and from the names of weights, which a program may keep."""

    def rows(query: str) -> Sequence[Row]:
        return connection.execute(sa.text(query), {"model": model_id}).all()

    root = ModuleNode()
    for path, class_name in sorted(rows(_CLASSES), key=lambda row: row[1] or ""):
        root.at(path).class_name = class_name
    for name, shape in rows(_GRAPH_WEIGHTS):
        root.at(name.rpartition(".")[0].partition(".parametrizations.")[0]).shapes.add(shape)
    # A backend may transpose or pack a weight, so its shapes count only where the graph has none.
    stored = [(root.at(path), shape, role) for path, shape, role in rows(_STORED_WEIGHTS)]
    for module, shape, role in [row for row in stored if not row[0].shapes]:
        if shape and role != "scales":
            module.shapes.add(shape)
    for (path,) in rows(_PLANNED):
        root.at(path)
    return root


def folded_paths(root: ModuleNode) -> Iterator[tuple[str, str]]:
    """Yield the path and the folded path of each module below `root`."""
    pending = [("", [root])]
    while pending:
        prefix, instances = pending.pop()
        by_name = defaultdict(list)
        for name, child in _folded_names(instances):
            by_name[name].append(child)
            yield child.path, prefix + name
        pending += [(f"{prefix}{name}.", children) for name, children in by_name.items()]


def _folded_names(instances: list[ModuleNode]) -> Iterator[tuple[str, ModuleNode]]:
    """Name the children of all instances of one block alike.

    What repeats in one instance folds in all, so that a stage with a single block joins the rest.
    """
    children = [child for parent in instances for child in parent.children.values()]
    kinds = _kinds([child for child in children if child.number is not None])
    repeated: dict[str, dict[Hashable, ModuleNode]] = defaultdict(dict)
    for parent in sorted(instances, key=lambda module: module.path):
        numbered = [child for child in parent.children.values() if child in kinds]
        siblings = Counter(child.stem for child in numbered)
        groups = defaultdict(list)
        for child in sorted(numbered, key=lambda module: module.number or 0):
            groups[child.stem, kinds[child]].append(child)
        for (stem, kind), group in groups.items():
            if _are_repeats(group, siblings[stem]):
                repeated[stem].setdefault(kind, group[0])
    for child in children:
        first = repeated[child.stem].get(kinds[child]) if child in kinds else None
        if first is None:
            yield child.name, child
        elif len(repeated[child.stem]) == 1:
            yield f"{child.stem}*", child
        else:  # Several kinds of block share one list, as in a hybrid of attention and convolution.
            is_named = first.class_name not in _CONTAINERS
            kind_name = first.class_name if is_named else f"like {first.name}"
            yield f"{child.stem}*({kind_name})", child


def _kinds(modules: list[ModuleNode]) -> dict[ModuleNode, Hashable]:
    """Return each module's kind. Without classes, a block is of a kind with one that holds more.

    So the first block of a ResNet stage, which also has `downsample`, goes with the others.
    """
    kinds = {module: module.kind() for module in modules}
    classless = {
        module: kind
        for module, kind in kinds.items()
        if isinstance(kind, frozenset) and any(stem for stem, _ in kind)
    }
    fullest = sorted(set(classless.values()), key=lambda kind: (-len(kind), _stems(kind)))
    for module, kind in classless.items():
        stems = set(_stems(kind))
        kinds[module] = next(other for other in fullest if stems <= set(_stems(other)))
    return kinds


def _stems(kind: Iterable[tuple[str, Hashable]]) -> list[str]:
    return sorted(stem for stem, _ in kind)


def _are_repeats(group: list[ModuleNode], siblings: int) -> bool:
    """Tell whether numbered modules of one kind are repeats. `siblings` counts all kinds."""
    if len(group) < 2:
        return False
    first = group[0]
    fills_list = [module.number for module in group] == list(range(siblings))
    weights = first.weights()
    has_same_weights = all(module.weights() == weights for module in group[1:])
    if not any(module.children for module in group):
        # Single layers: a list of heads, but not the convolutions between a Sequential's ReLUs.
        return fills_list and has_same_weights
    if weights and has_same_weights:
        return True
    # Blocks that differ in width. A name counted from 1, such as ResNet's layer1, is a stage that
    # was written out. Two among others are more often a stem and a head than repeats.
    is_from_loop = not first.stem or first.number == 0
    return is_from_loop and (len(group) == siblings or len(group) > 2)
