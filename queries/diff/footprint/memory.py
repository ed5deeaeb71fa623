"""Divide a build's RAM among its layers, and say why two builds' RAM differs.

The whole is that of `memory --by part`, without what a measured peak adds to it. A layer has its
weights in RAM, and its tensors that are live when its method's planned memory peaks.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.queries.diff.builds import Change
from etdb.queries.diff.footprint.comparison import WEIGHTS, Footprints, GrowthCause
from etdb.queries.diff.footprint.layers import Holding
from etdb.queries.memory.ram import RamPart, read_ram
from etdb.store import names
from etdb.store import schema as s
from etdb.store.labels import UNKNOWN_MODULE
from etdb.store.ram import ARENAS, PACKED, UNKNOWN
from etdb.store.ranges import Range, Used, read_missing, read_ranges
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.schema.sizes import COMPANION_ROLES
from etdb.store.views import view
from etdb.text.words import joined
from etdb.values.literals import parse_sizes

#: The kinds of part that hold weights.
_WEIGHTS, _EXTERNAL, _OPERANDS = "weights", "external weights", "constants"
_OF_WEIGHTS = (_WEIGHTS, _EXTERNAL, _OPERANDS, PACKED)
_MEANING = (
    "a layer's RAM is its weights, and its tensors that are live at that build's peak of planned "
    "memory; the tensors inside a delegate are in its backend's rows"
)


def compare_ram(connection: sa.Connection, base: Row, new: Row, method: str | None) -> Footprints:
    before, after = _BuildRam(connection, base, method), _BuildRam(connection, new, method)
    sides = {base.name: before, new.name: after}
    unknown = [_unknown(name, side.unbounded) for name, side in sides.items() if side.unbounded]
    left_out = [
        f"{_unknown(name, side.bounded)} and left out, which is at most {side.allowance:,} bytes"
        for name, side in sides.items()
        if side.bounded
    ]
    return Footprints(
        "the estimated RAM" if method is None else f"the estimated RAM of {method}",
        "RAM in bytes",
        (base.name, new.name),
        (list(before.holdings()), list(after.holdings())),
        " and ".join(unknown) or None,
        list(_changes(before, after)),
        partial(_cause, before, after),
        left_out,
        [_MEANING],
        after.allowance,
    )


def _unknown(model: str, parts: Sequence[RamPart]) -> str:
    verb = "are" if len(parts) > 1 else "is"
    return f"the {joined([part.part for part in parts])} of {model} {verb} unknown"


class _BuildRam:
    def __init__(self, connection: sa.Connection, model: Row, method: str | None) -> None:
        ram = read_ram(connection, model.id, method)
        if ram is None:
            raise NoDataError(f"model {model.name!r} has no program; load its .pte")
        self._connection, self._model_id = connection, model.id
        self._methods = {row.id: row.name for row in names.methods_of(connection, model.id, method)}
        self.ram = ram
        #: The unknown parts that are known to be small, with the bound on them; and the others.
        self.bounded = [part for part in ram.unknown if part.allowance_bytes is not None]
        self.allowance = sum(part.allowance_bytes or 0 for part in self.bounded)
        self.unbounded = [part for part in ram.unknown if part.allowance_bytes is None]
        self._ranges = read_ranges(connection, model.id)
        self._missing = read_missing(connection, model.id, self._ranges)

    def holdings(self) -> Iterator[Holding]:
        known = (part for part in self.ram.parts if part.bytes)
        for kind, parts in grouped((part.kind, part) for part in known).items():
            whole = sum(part.bytes or 0 for part in parts)
            shares = _within(whole, list(self._shares(kind)))
            # Any layer may have more in a .ptd that is not loaded.
            yield from (each._replace(modules=()) for each in shares) if self._missing else shares
            is_untied = kind in _OF_WEIGHTS and (self._missing or not shares)
            label = None if is_untied else f"({' + '.join(part.part for part in parts)})"
            if rest := whole - sum(share.bytes or 0 for share in shares):
                yield Holding(rest, label=label)
        for part in self.unbounded:
            yield Holding(None, label=f"({part.part})")
        yield from self._of_unknown_delegates()

    def _shares(self, kind: str) -> Iterator[Holding]:
        """Yield the tensors that a kind of part holds, at the size that the files give them."""
        if kind == ARENAS:
            yield from self._at_peak()
        if kind not in _OF_WEIGHTS:
            return
        delegates = {use.delegate_id for use in self._delegate_memory if use.kind == kind}
        for item in self._ranges:
            if copies := self._copies(item, kind, delegates):
                yield Holding(item.size * copies, item.modules)

    def _copies(self, item: Range, kind: str, delegates: set[int]) -> int:
        """Count a range's copies in a kind of part. Every delegate and method makes its own."""
        is_external = any(use.role == "key" for use in item.uses)
        if kind == _EXTERNAL:
            readers = {use.method for use in item.uses if use.role == "tensor" and is_external}
            return len(readers.intersection(self._methods.values()))
        if kind == _WEIGHTS and item.kind == "constants" and not is_external:
            return 1
        uses = [use for use in item.uses if use.role not in ("blob", "alias")]
        if kind != _WEIGHTS:
            uses = [use for use in uses if _kind_in_delegate(use) == kind]
        return len(delegates.intersection(use.delegate_id for use in uses))

    def _at_peak(self) -> Iterator[Holding]:
        """Yield the planned tensors at each method's peak. Bytes that they share count once."""
        c = view("memory_tensor").c
        query = sa.select(*c).where(c.model_id == self._model_id, c.at_peak, c.bytes > 0)
        rows = quick_rows(self._connection, query.order_by(c.offset_bytes, c.method, c.tensor))
        ends: dict[tuple[int | None, int], int] = {}
        for tensor in (row for row in rows if row.method_id in self._methods):
            arena = None if tensor.is_shared else tensor.method_id, tensor.arena
            start = max(tensor.offset_bytes, ends.get(arena, 0))
            ends[arena] = max(start, tensor.offset_bytes + tensor.bytes)
            size = ends[arena] - start
            if tensor.has_module:
                yield Holding(size, [tensor.module])
            else:
                yield Holding(
                    size, label=None if tensor.module == UNKNOWN_MODULE else tensor.module
                )

    def _of_unknown_delegates(self) -> Iterator[Holding]:
        """Yield the layers whose weights are in delegates that take an unknown amount of RAM."""
        kinds = {part.kind for part in self.unbounded}
        unknown = {
            use.delegate_id
            for use in self._delegate_memory
            if use.basis == UNKNOWN and use.kind in kinds
        }
        weights: list[Used] = [*self._ranges, *self._missing]
        is_opaque = bool(unknown)
        for item in weights:
            if any(use.delegate_id in unknown and use.role != "blob" for use in item.uses):
                is_opaque = False
                yield Holding(None, item.modules)
        if is_opaque:
            yield Holding(None)

    @cached_property
    def _delegate_memory(self) -> list[Row]:
        query = (
            sa.select(*s.delegate_memory.c["delegate_id", "kind", "basis"], s.method.c.id)
            .select_from(s.delegate_memory.join(s.delegate).join(s.method))
            .where(s.method.c.model_id == self._model_id)
        )
        return [row for row in quick_rows(self._connection, query) if row.id in self._methods]


def _kind_in_delegate(use: Row) -> str | None:
    """Return the kind of part in which a delegate keeps a constant. A bias's scales are dropped."""
    if use.role in COMPANION_ROLES and len(parse_sizes(use.shape) or ()) < 2:
        return None
    return _OPERANDS if use.role == "operand" else PACKED


def _within(whole: int, shares: Sequence[Holding]) -> list[Holding]:
    """Scale the shares down if they exceed the whole, as when a backend packs weights tighter."""
    stored = max(whole, sum(share.bytes or 0 for share in shares))
    return [share._replace(bytes=(share.bytes or 0) * whole // stored) for share in shares]


def _by_part(side: _BuildRam) -> dict[str, int | None]:
    """A backend's part is unknown as a whole if it is for any delegate."""
    return {part.part: part.bytes for part in side.ram.parts if part not in side.bounded}


def _changes(base: _BuildRam, new: _BuildRam) -> Iterator[Change]:
    if base.ram.measured and new.ram.measured:
        yield Change("measured peak in bytes", base.ram.measured.bytes, new.ram.measured.bytes)
    before, after = _by_part(base), _by_part(new)
    parts = [Change(f"{p} in bytes", before.get(p, 0), after.get(p, 0)) for p in before | after]
    changed = (part for part in parts if part.base != part.new)
    yield from sorted(changed, key=lambda part: -abs((part.new or 0) - (part.base or 0)))


def _cause(base: _BuildRam, new: _BuildRam, change: int) -> GrowthCause | None:
    """Name the part with at least half of the change. Weights are one, wherever they are kept."""
    changes = Counter[tuple[str, str]]()
    for side, sign in ((base, -1), (new, 1)):
        for part in side.ram.parts:
            key = (WEIGHTS, WEIGHTS) if part.kind in _OF_WEIGHTS else (part.kind, part.part)
            changes[key] += sign * (part.bytes or 0)
    (kind, name), own = max(changes.items(), key=lambda item: item[1] / change)
    return GrowthCause(kind, f"of the {name} ({own:+,})") if own / change >= 0.5 else None
