"""Warn when the builds in one series are not the same network."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise

import sqlalchemy as sa

from etdb.notes import warn
from etdb.queries.choice import among
from etdb.queries.history.points import Point
from etdb.store import schema as s

_MAX_PAIRS = 3

#: A model's id, and the name of one of its methods.
_Key = tuple[int, str | None]


def warn_of_other_networks(connection: sa.Connection, series: Iterable[Sequence[Point]]) -> None:
    """Warn if a build looks like a different network from the one before it in its series."""
    neighbours = []
    for points in series:
        builds = {point.model_id: point for point in points}
        neighbours += list(pairwise(builds.values()))
    if not neighbours:
        return
    networks = _Networks(connection, {point.model_id for pair in neighbours for point in pair})
    pairs = (f"{a.model} and {b.model}" for a, b in neighbours if networks.differ(a, b))
    if unlike := list(dict.fromkeys(pairs)):
        some = f"of {len(unlike):,} such pairs, " if len(unlike) > _MAX_PAIRS else ""
        warn(
            "one series mixes models that share few modules or kernels, so a change between them "
            f"may mean nothing: {some}{'; '.join(unlike[:_MAX_PAIRS])}. "
            "Name one network's builds with a glob"
        )


class _Networks:
    def __init__(self, connection: sa.Connection, model_ids: Collection[int]) -> None:
        self._modules: dict[_Key, set[str]] = defaultdict(set)
        #: For the CPU and for each backend, its kernels. None stands for a blob that is not read.
        self._kernels: dict[_Key, set[tuple[str | None, str | None]]] = defaultdict(set)

        m, i = s.method.c, s.instruction.c
        methods = sa.select(m.model_id, m.name).distinct().where(among(m.model_id, model_ids))
        modules = (
            methods.add_columns(s.graph.c.name)
            .select_from(s.graph.join(s.stage).join(s.method))
            .where(s.graph.c.kind == "module")
        )
        for model_id, method, path in connection.execute(modules):
            self._modules[model_id, method].add(path)
        kernels = (
            methods.add_columns(s.delegate.c.backend, sa.func.coalesce(i.kernel, s.backend_op.c.op))
            .select_from(s.method.join(s.instruction))
            .outerjoin(s.delegate, s.delegate.c.id == i.delegate_id)
            .outerjoin(s.backend_op, s.backend_op.c.delegate_id == i.delegate_id)
            .where(i.kind.in_(("kernel", "delegate")))
        )
        for model_id, method, backend, kernel in connection.execute(kernels):
            self._kernels[model_id, method].add((backend, kernel))

    def differ(self, one: Point, other: Point) -> bool:
        """Return whether two points are different networks; False if the files cannot tell."""
        keys = [(point.model_id, point.method) for point in (one, other)]
        if all(modules := [self._modules[key] for key in keys]):
            return _share_little(*modules)
        # One network has different kernels on different backends, so those are not compared.
        first, second = (self._kernels[key] for key in keys)
        backends = [{backend for backend, _ in side if backend} for side in (first, second)]
        is_known = all(kernel for _, kernel in first | second)
        return is_known and backends[0] == backends[1] and _share_little(first, second)


def _share_little(one: Collection[object], other: Collection[object]) -> bool:
    """Test for an overlap under half of the smaller set, so that a network may grow or shrink."""
    return 2 * sum(item in other for item in one) < min(len(one), len(other))
