"""Tabulate a model's quantizers, the most suspicious first."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.queries.choice import stages_of
from etdb.queries.memory.kv_cache import read_kv_caches
from etdb.queries.quantization.suspects import Suspicion, rank
from etdb.store import names
from etdb.store.rows import Row, quick_rows
from etdb.store.sharing import shared
from etdb.store.views import view
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.text.words import joined
from etdb.values.frames import frame, public_columns

#: The columns that are those of the view.
_STORED: dict[str, type] = {
    "module": str,
    "kind": str,
    "name": str,
    "dtype": str,
    "granularity": str,
    "scale": float,
    "zero_point": int,
    "range_min": float,
    "range_max": float,
    "is_dynamic": bool,
    "group_size": int,
    "elements": int,
    "bytes": int,
    "source": str,
    "method": str,
    "role": str,
}
_JUDGED: dict[str, type] = {"range_ratio": float, "levels_used": int, "suspicion": str}
_INTERNAL: dict[str, type] = {"_quantizer_id": int, "_code": str, "_subject": str}
#: The columns to drop from a narrow terminal, in that order.
EXPENDABLE = (
    *("method", "elements", "bytes", "is_dynamic", "group_size", "range_min", "range_max"),
    *("suspicion", "source", "name", "zero_point", "granularity"),
)


def quantized_stages(connection: sa.Connection, model: Row, method: str | None) -> list[Row]:
    """Return each quantized method's stage whose quantizers are listed, with its `method_name`."""
    stages = stages_of(connection, model, method)
    whose = f"model {model.name!r}" if method is None else f"method {method!r}"
    if not stages:
        raise NoDataError(
            f"{whose} has no graph, and only a graph ties scales to layers; load its ETRecord. "
            "`etdb size --by tensor` shows the types of a program's weights"
        )
    c = view("quantization").c
    listed = set(connection.scalars(sa.select(c.stage_id).where(c.model_id == model.id).distinct()))
    if chosen := [stage for stage in stages if stage.id in listed]:
        return chosen
    why = "its graph has no quantize or dequantize node"
    if types := [c.dtype for c in read_kv_caches(connection, model.id) if "int" in c.dtype]:
        raise NoDataError(f"{whose} has an {types[0]} KV cache, but no quantizer to list: {why}")
    raise NoDataError(f"{whose} is not quantized: {why}")


def listing(
    connection: sa.Connection, name: str | None, method: str | None = None, with_kinds: bool = False
) -> pd.DataFrame:
    """Return a row for each quantizer. `attrs["headline"]` says what the order means."""
    table = shared(_listing, connection, names.find(connection, name)[0], method)
    return table if with_kinds else public_columns(table)


def _listing(connection: sa.Connection, model: Row, method: str | None) -> pd.DataFrame:
    c = view("quantization").c
    query = sa.select(view("quantization")).where(c.model_id == model.id)
    query = query.order_by(sa.func.coalesce(c.position, -1), c.quantizer_id)
    ranked = rank(
        connection,
        [
            quick_rows(connection, query.where(c.stage_id == stage.id))
            for stage in quantized_stages(connection, model, method)
        ],
    )
    rows = [
        (
            *(getattr(each.quantizer, column) for column in _STORED),
            *(each.range_ratio, each.levels_used, each.reason),
            *(each.quantizer.quantizer_id, each.quantizer.code, each.subject),
        )
        for each in ranked
    ]
    table = frame(rows, _STORED | _JUDGED | _INTERNAL)
    summary = table.attrs["summary"] = _summary(ranked)
    flag = option("inputs", flag="--input")
    table.attrs["headline"] = f"Harm is not measured; give {flag} to measure it. {summary}"
    return table


def _summary(ranked: Sequence[Suspicion]) -> str:
    kinds = Counter(
        "KV cache tensor" if each.quantizer.role == "cache" else each.quantizer.kind
        for each in ranked
    )
    counts = [counted(kinds[k], k) for k in ("activation", "KV cache tensor", "weight") if kinds[k]]
    first = ranked[0]
    if first.reason:
        verdict = f"The first suspect is {first.subject}: {first.reason}."
    else:
        verdict = "None looks out of line, which does not show that they are harmless."
    return f"Quantized: {joined(counts)}. {verdict}"
