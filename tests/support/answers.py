"""Every answer that a database gives about a model, in a form that can be compared."""

from functools import partial

import etdb
from etdb import options
from etdb.notes import held_back

QUESTIONS = (
    ("delegation", "by", options.DELEGATION_BY),
    ("latency", "by", options.LATENCY_BY),
    ("latency", "warmup", [1]),
    ("fallbacks", "warmup", [0]),
    ("graph", "table", options.GRAPH_TABLES),
    ("graph", "verbose", [True]),
    ("size", "by", options.SIZE_BY),
    ("memory", "by", options.MEMORY_BY),
    ("tests", "by", options.TESTS_BY),
)


def answer(ask):
    """The table as CSV lines, or the error; and then the notes. Row ids are left out."""
    with held_back() as notes:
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
