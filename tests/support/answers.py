"""Every answer that a database gives about a model, in a form that can be compared."""

from functools import partial

import etdb
from etdb.notes import collect_notes
from etdb.queries.bundled import TESTS_BY
from etdb.queries.delegation import DELEGATION_BY
from etdb.queries.graph import GRAPH_TABLES
from etdb.queries.latency import LATENCY_BY
from etdb.queries.memory import MEMORY_BY
from etdb.queries.needs import QUESTION as NEEDS
from etdb.queries.roofline import ROOFLINE_BY
from etdb.queries.size import SIZE_BY

QUESTIONS = (
    ("delegation", "by", DELEGATION_BY),
    ("latency", "by", LATENCY_BY),
    ("latency", "warmup", [1]),
    ("fallbacks", "warmup", [0]),
    ("fallbacks", "by", ["cause"]),
    ("graph", "table", GRAPH_TABLES),
    ("graph", "verbose", [True]),
    ("roofline", "by", ROOFLINE_BY),
    ("size", "by", SIZE_BY),
    ("memory", "by", MEMORY_BY),
    ("needs", "by", NEEDS.by),
    ("tests", "by", TESTS_BY),
)


def answer(ask):
    """The table as CSV lines, or the error; and then the notes. Row ids are left out."""
    with collect_notes() as notes:
        try:
            lines = ask().drop(columns="tensor_id", errors="ignore").to_csv().splitlines()
        except etdb.UsageError as error:
            lines = [str(error)]
    return [*lines, *notes]


def answers(db, name):
    return {
        f"{method} {option}={choice}": answer(
            partial(getattr(db, method), name, **{option: choice})
        )
        for method, option, choices in QUESTIONS
        for choice in choices
    }


def assert_same_answers(actual, wanted):
    for question in wanted:
        assert actual[question] == wanted[question], question
