"""The list of all questions."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from itertools import compress
from typing import TYPE_CHECKING

from etdb.questions import Question

if TYPE_CHECKING:
    import sqlalchemy as sa

#: Each question's package. Help, hints and the browser list them in this order.
PACKAGES = (
    "etdb.findings",
    "etdb.queries.llm",
    "etdb.queries.delegation",
    "etdb.queries.latency",
    "etdb.queries.fallbacks",
    "etdb.queries.roofline",
    "etdb.queries.counters",
    "etdb.queries.compare",
    "etdb.queries.diff",
    "etdb.queries.history",
    "etdb.accuracy",
    "etdb.quantization",
    "etdb.queries.graph",
    "etdb.queries.size",
    "etdb.queries.memory",
    "etdb.queries.needs",
    "etdb.queries.bundled",
    "etdb.queries.check",
)


@cache
def questions() -> dict[str, Question]:
    """Return every question, by name."""
    declared = (import_module(package).QUESTION for package in PACKAGES)
    return {question.name: question for question in declared}


def answerable(connection: sa.Connection, model_id: int) -> tuple[str, ...]:
    """Return the names of the questions whose `needs` the model meets."""
    import sqlalchemy as sa

    needs = {name: f"EXISTS ({each.needs})" for name, each in questions().items() if each.needs}
    met = connection.execute(sa.text(f"SELECT {', '.join(needs.values())}"), {"model": model_id})
    return tuple(compress(needs, met.one()))
