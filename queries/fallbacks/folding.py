"""Merge the fallbacks that one source line makes, in all instances of a repeated block."""

from collections.abc import Iterable, Sequence

from etdb.output.cells import Cells
from etdb.store.folding import Folding
from etdb.store.rows import grouped
from etdb.text.words import first_few, joined

#: The columns whose values may differ between instances. A folded row shows the first.
_LISTED = (
    "operator",
    "root",
    "splits",
    "input_shapes",
    "input_dtypes",
    "output_shapes",
    "output_dtypes",
)


def repeats_among(rows: Sequence[Cells], folding: Folding) -> list[list[Cells]]:
    """Group one method's rows by their folded module, their operator and their source line."""
    keys = ((folding.fold(r["module"] or ""), r["op"], r["source"], r["kind"]) for r in rows)
    return list(grouped(zip(keys, rows, strict=True)).values())


def merged(rows: Sequence[Cells], folding: Folding) -> Cells:
    """Return the one row for these operators. The caller gives it their times."""
    first = rows[0]
    cells: Cells = {name: first_and_more(row[name] for row in rows) for name in _LISTED}
    explained = min(rows, key=lambda row: (not row["reason"], not row["inferred_reason"]))
    cells |= {name: explained[name] for name in ("reason", "inferred_reason", "reason_basis")}
    return (
        {name: value for name, value in first.items() if name != "time_note"}
        | cells
        | {
            "module": first["module"] and folding.fold(first["module"]),
            "operators": len(rows),
            "instances": len({row["module"] for row in rows}),
        }
    )


def first_and_more(values: Iterable[str | None]) -> str | None:
    distinct = [value for value in dict.fromkeys(values) if value]
    return joined(first_few(distinct, 1)) or None
