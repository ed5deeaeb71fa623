"""Name the weights in a program, which stores most of them without a name.

A weight is identified by the operator that reads it or, failing that, by the hash of its content.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import sqlalchemy as sa

from etdb.ingest.link.facts import MethodFacts
from etdb.ingest.link.structure.weight_namer import ByHash, Namer
from etdb.ingest.link.structure.weight_reads import WeightName, WeightReads
from etdb.ingest.records.weight_names import is_generated, module_of
from etdb.store import schema as s
from etdb.store.labels import common_module
from etdb.store.rows import Row, quick_rows
from etdb.store.writer import Writer

_QUANTIZERS = """
SELECT quantizer.name, kind, module, value_id, scales_id, zero_points_id
FROM method JOIN stage ON method_id = method.id JOIN quantizer ON stage_id = stage.id
WHERE model_id = :id ORDER BY quantizer.id
"""
#: The uses of weights that a .pte or .ptd names itself.
_NAMED_BY_FILE = """
SELECT byte_use.id, program_tensor.qualified_name, byte_use.method_id
FROM program JOIN program_tensor ON program_id = program.id
JOIN byte_use ON program_tensor_id = program_tensor.id
WHERE model_id = :id AND qualified_name IS NOT NULL
UNION ALL
SELECT byte_use.id, data_key, NULL
FROM artifact JOIN data_file ON artifact_id = artifact.id
JOIN byte_range ON data_file_id = data_file.id JOIN byte_use ON byte_range_id = byte_range.id
WHERE model_id = :id AND role = 'key' AND byte_use.sha256 IS NULL AND weight_name IS NOT NULL
"""


def link_weights(writer: Writer, model_id: int, methods: Sequence[MethodFacts]) -> None:
    connection, u = writer.connection, s.byte_use.c
    renamed = _quantized_names(connection, model_id)
    by_hash = _names_by_hash(connection, model_id, renamed)
    query = (
        sa.select(s.byte_use)
        .outerjoin(s.program_tensor, s.program_tensor.c.id == u.program_tensor_id)
        .where(u.role != "blob", s.program_tensor.c.qualified_name.is_(None))
        .order_by(u.id)
    )
    is_any_stated = _write_stated_names(writer, model_id, methods, renamed)
    for method in methods:
        writer.delete(s.byte_use, u.method_id == method.id, u.role == "alias")
        uses = quick_rows(connection, query.where(u.method_id == method.id))
        found: dict[int, WeightName] = {}
        if uses and method.stage:
            reads = WeightReads(connection, method.stage.id, renamed)
            namer = Namer(connection, method, reads, by_hash)
            found = dict((*namer.of_tensors(uses), *namer.of_blobs(uses)))
            _add_aliases(writer, method.id, uses, found, lambda use: by_hash.get(use.sha256, {}))
        _write_names(writer, uses, found, by_hash)
        if method.stage and is_any_stated:
            _add_stated_aliases(writer, method.id, by_hash)
    keys = (
        sa.select(s.byte_use)
        .select_from(s.byte_use.join(s.byte_range))
        .outerjoin(s.program, s.program.c.id == s.byte_range.c.program_id)
        .outerjoin(s.data_file, s.data_file.c.id == s.byte_range.c.data_file_id)
        .where(u.role == "key", u.sha256.is_not(None))
    )
    files = sa.select(s.artifact.c.id).where(s.artifact.c.model_id == model_id)
    file = sa.func.coalesce(s.program.c.artifact_id, s.data_file.c.artifact_id)
    _write_names(writer, connection.execute(keys.where(file.in_(files))).all(), {}, by_hash)


def _quantized_names(connection: sa.Connection, model_id: int) -> dict[int, WeightName]:
    """Name the integers, scales and zero points of quantizers after what they stand for."""
    names: dict[int, WeightName] = {}
    for row in connection.execute(sa.text(_QUANTIZERS), {"id": model_id}):
        for value_id, suffix in (
            (row.scales_id, " (scales)"),
            (row.zero_points_id, " (zero points)"),
            (row.value_id if row.kind == "weight" else None, ""),
        ):
            if value_id is not None:
                names.setdefault(value_id, WeightName(row.name + suffix, row.module))
    return names


def _write_stated_names(
    writer: Writer, model_id: int, methods: Sequence[MethodFacts], renamed: dict[int, WeightName]
) -> bool:
    """Turn the names that files give external weights into those of the float model.

    Return whether there are any.
    """
    uses = writer.connection.execute(sa.text(_NAMED_BY_FILE), {"id": model_id}).all()
    known: dict[tuple[int | None, str], WeightName] = {}
    for method in methods if uses and renamed else ():
        v = s.value.c
        values = sa.select(v.id, v.qualified_name).where(
            v.stage_id == (method.stage and method.stage.id)
        )
        for value_id, name in writer.connection.execute(values):
            if value_id in renamed:
                known[method.id, name] = renamed[value_id]
                known.setdefault((None, name), renamed[value_id])
    rows = []
    for use_id, name, method_id in uses:
        found = known.get((method_id, name), WeightName(name))
        module = (found.module or "") if is_generated(name) else module_of(name)
        rows.append({"id": use_id, "weight_name": found.weight_name, "module": module})
    writer.update_many(s.byte_use, rows)
    return bool(rows)


def _names_by_hash(
    connection: sa.Connection, model_id: int, renamed: dict[int, WeightName]
) -> ByHash:
    query = (
        sa.select(s.blob.c.sha256, s.tensor.c.name, s.tensor.c.value_id)
        .select_from(
            s.tensor.join(s.blob).join(s.artifact, s.artifact.c.id == s.tensor.c.artifact_id)
        )
        .where(s.artifact.c.model_id == model_id, s.tensor.c.value_id.is_not(None))
    )
    found: ByHash = defaultdict(dict)
    for sha256, stored, value_id in connection.execute(query):
        name, module = renamed.get(value_id, (None, None))
        found[sha256][name or stored] = (
            module if module and is_generated(stored) else module_of(stored)
        )
    return dict(found)


def _add_aliases(
    writer: Writer,
    method_id: int,
    uses: Sequence[Row],
    found: dict[int, WeightName],
    equal_to: Callable[[Row], dict[str, str]],
) -> None:
    """Add tied weights' other names. Export reads only one, and later stages drop the rest."""
    v = s.value.c
    is_read = sa.exists().where(s.edge.c.value_id == v.id)
    stages = sa.select(s.stage.c.id).where(s.stage.c.method_id == method_id)
    names = sa.select(v.qualified_name).where(v.stage_id.in_(stages), v.qualified_name.is_not(None))
    # A folded weight's float original is unread too.
    quantized = sa.select(s.quantizer.c.name).where(s.quantizer.c.stage_id.in_(stages))
    unread = set(writer.connection.scalars(sa.except_(names, names.where(is_read), quantized)))
    for use in uses:
        own, equal = found.get(use.id, WeightName()).weight_name, equal_to(use)
        for alias in sorted(equal.keys() & unread - {own}) if own in equal else ():
            name = WeightName(alias, module_of(alias))
            writer.add(s.byte_use, **{**use._asdict(), **name._asdict(), "role": "alias"})


def _add_stated_aliases(writer: Writer, method_id: int, by_hash: ByHash) -> None:
    """Add the other names of tied weights that a file names, and that a load does not hash."""
    u = s.byte_use.c
    stated = sa.select(s.byte_use).where(u.method_id == method_id, u.role == "tensor")
    uses = quick_rows(writer.connection, stated.where(u.sha256.is_(None)))
    tied = {name: equal for equal in by_hash.values() if len(equal) > 1 for name in equal}
    if found := {use.id: WeightName(use.weight_name) for use in uses if use.weight_name in tied}:
        _add_aliases(writer, method_id, uses, found, lambda use: tied.get(use.weight_name, {}))


def _write_names(
    writer: Writer, uses: Sequence[Row], found: dict[int, WeightName], by_hash: ByHash
) -> None:
    """Write each use's name, falling back on the weights that have the same content."""
    rows = []
    for use in uses:
        name = found.get(use.id, WeightName())
        if name.weight_name is None and (equal := by_hash.get(use.sha256)):
            module = common_module(equal.values())
            name = WeightName(_label_of_equal(sorted(equal)), module or name.module or "")
        rows.append({"id": use.id, **name._asdict()})
    writer.update_many(s.byte_use, rows)


def _label_of_equal(names: Sequence[str]) -> str:
    """Return a label for weights with equal content, which cannot be told apart."""
    return " | ".join(names if len(names) <= 2 else [names[0], f"{len(names) - 1} equal ones"])
