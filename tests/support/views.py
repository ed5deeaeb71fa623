"""Comparing the views with the commands that read them."""

import sqlite3
from collections import Counter
from contextlib import closing, suppress

import etdb
from etdb.output.cells import rows_of


def select(db, db_path, query):
    """Return a query's rows as tuples. A file is read by a bare connection, as any client would."""
    if str(db_path).startswith("postgresql"):
        return [tuple(row.values()) for row in rows_of(db.sql(query))]
    with closing(sqlite3.connect(db_path)) as bare:
        return bare.execute(query).fetchall()


def shown(ask, columns, *arguments, **options):
    """Return some columns of a command's rows; no rows if the stored files cannot answer."""
    with suppress(etdb.NoDataError):
        return [tuple(row.values()) for row in rows_of(ask(*arguments, **options)[columns.split()])]
    return []


def assert_views_agree(db, db_path, model):
    def view(name, columns, where="TRUE"):
        query = f"select {', '.join(columns.split())} from {name} where model = '{model}'"
        return Counter(select(db, db_path, f"{query} and {where}"))

    def assert_same(name, columns, ask, **options):
        assert view(name, columns) == Counter(shown(ask, columns, model, **options)), (model, name)

    assert_same("fallback", "method operator op module source reason", db.fallbacks)
    assert_same("module_size", "module bytes", db.size, by="module")
    assert_same("memory_tensor", "method name module bytes at_peak", db.memory, by="tensor")
    assert_same("memory_part", "part bytes basis reason", db.memory, by="part")
    figures = "method delegated_subgraphs delegated_nodes non_delegated_nodes"
    methods = shown(db.delegation, figures, model, by="method")
    for method, *totals in methods:
        own = f"method = '{method}'"
        *types, _ = rows_of(db.delegation(model, method=method))
        types = Counter(tuple(row.values()) for row in types)
        assert view("delegation", "op_type delegated non_delegated", own) == types
        assert list(view("build_method", "delegates delegated non_delegated", own)) == [(*totals,)]

    [build] = view("build", "loaded_bytes planned_bytes delegates delegated_pct")
    planned = Counter()
    for method, size in shown(db.memory, "method bytes", model):
        planned[method] += size
    calls, inside, outside = (_total([row[i] for row in methods]) for i in (1, 2, 3))
    share = None if None in (inside, outside) else 100 * inside / (inside + outside)
    assert build[2:] == (calls, share), model
    if build[0] is not None:
        assert build[0] == db.size(model).bytes.sum()
    assert (build[1] or 0) == max(planned.values(), default=0)


def _total(numbers):
    return None if not numbers or None in numbers else sum(numbers)
