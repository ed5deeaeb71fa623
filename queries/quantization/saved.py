"""Read what `etdb quantization --save` stored. This needs no torch.

Each table has a `method` column first, and `headline` and `lines` in its `attrs`. Reading one
repeats the notes and warnings that went with it.
"""

from collections.abc import Iterable, Sequence

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import note, warn
from etdb.store import names
from etdb.store import schema as s
from etdb.store.folding import read_folding
from etdb.store.rows import Row, rows_with
from etdb.store.views import view
from etdb.text.arguments import option
from etdb.values.frames import Columns, frame

#: Stands beside the question's groupings for the table of `--target`.
ADVICE = "advice"
KINDS = ("weight", "activation")
_RANKING_COLUMNS = {
    **dict.fromkeys(("module", "kind", "name"), str),
    "harm_pct": float,
    "sqnr_db": float,
    "worst_channel": int,
    "worst_channel_sqnr_db": float,
    "clipped_pct": float,
    "dtype": str,
    "scale": float,
    "source": str,
    "is_cause": bool,
}
_OUTPUT_COLUMNS = {
    "output": str,
    **dict.fromkeys(("relative_error", "sqnr_db", "top1_agreement_pct", "kl_divergence"), float),
}
STEP_COLUMNS = {
    "step": int,
    "module": str,
    "relative_error": float,
    "sqnr_db": float,
    "extra_bytes": int,
}


def saved_ranking(connection: sa.Connection, name: str | None) -> pd.DataFrame:
    """Return each method's quantizers, the most harmful first."""
    results = _results(connection, name)
    table = _table(connection, results, view("quantization_harm"), "position", _RANKING_COLUMNS)
    table.attrs["headline"], *table.attrs["lines"] = _labelled(results, map(_described, results))
    return table


def saved_modules(connection: sa.Connection, name: str | None, fold: bool = False) -> pd.DataFrame:
    """Add up the ranking by module, with the parts that are in weights and in activations."""
    ranking = saved_ranking(connection, name)
    harm, modules = ranking["harm_pct"], ranking["module"]
    rows = ranking.assign(
        **{f"{kind}_harm_pct": harm.where(ranking["kind"].eq(kind)) for kind in KINDS},
        instances=modules,
    )
    if fold:
        model, _ = names.find(connection, name)
        rows["module"] = modules.map(read_folding(connection, model.id).fold)
    groups = rows.groupby(["method", "module"], sort=False, dropna=False)
    shares = groups[["harm_pct", *(f"{kind}_harm_pct" for kind in KINDS)]].sum(min_count=1)
    worst = {"sqnr_db": "min", "clipped_pct": "max", "source": "first"}
    table = shares.join(groups.agg(({"instances": "nunique"} if fold else {}) | worst))
    table = table.reset_index().sort_values(
        ["method", "harm_pct"], ascending=[True, False], kind="stable", ignore_index=True
    )
    table.attrs = dict(ranking.attrs)
    return table


def saved_outputs(connection: sa.Connection, name: str | None) -> pd.DataFrame:
    """Return the error of each output."""
    results = _results(connection, name)
    return _table(connection, results, s.output_result, "position", _OUTPUT_COLUMNS)


def saved_advice(connection: sa.Connection, name: str | None) -> pd.DataFrame:
    """Return the steps to the target. `attrs["code"]` has the lines to paste, if there are any."""
    results = [row for row in _results(connection, name) if row.advice]
    if not results:
        raise NoDataError(f"no advice is saved; ask for it with {option('target')}")
    table = _table(connection, results, view("quantization_advice"), "step", STEP_COLUMNS)
    said = (row.advice.split("\n") for row in results)
    table.attrs["headline"], *table.attrs["lines"] = _labelled(results, said)
    table.attrs["code"] = "\n\n".join(row.code for row in results if row.code) or None
    return table


def _results(connection: sa.Connection, name: str | None) -> Sequence[Row]:
    model, _ = names.find(connection, name)
    query = sa.select(s.quantization_result, s.method.c.name.label("method"))
    query = query.select_from(s.quantization_result.join(s.stage).join(s.method))
    query = query.where(s.method.c.model_id == model.id).order_by(s.method.c.name)
    if not (results := connection.execute(query).all()):
        raise NoDataError(
            f"no ranking of {model.name}'s quantizers is saved; run `etdb quantization` with "
            f"real inputs and {option('save')}"
        )
    for result in results:
        for row in rows_with(connection, s.quantization_note.c.result_id, result.id):
            (warn if row.is_warning else note)(row.message)
    return results


def _table(
    connection: sa.Connection,
    results: Sequence[Row],
    source: sa.TableClause,
    order: str,
    columns: Columns,
) -> pd.DataFrame:
    query = sa.select(*(source.c[name] for name in columns)).order_by(source.c[order])
    rows = (
        (result.method, *row)
        for result in results
        for row in connection.execute(query.where(source.c.result_id == result.id))
    )
    return frame(rows, {"method": str, **columns})


def _described(result: Row) -> list[str]:
    against = f", with the float weights of {result.float_model}" if result.float_model else ""
    origin = f"Saved on {result.saved_at[:10]}, from {result.inputs}{against}."
    return [*result.headline.split("\n"), origin]


def _labelled(results: Sequence[Row], said: Iterable[list[str]]) -> list[str]:
    """Join the results' lines, each after its method's name if there are several."""
    return [
        f"{result.method}: {line}" if len(results) > 1 else line
        for result, lines in zip(results, said, strict=True)
        for line in lines
    ]
