"""A workbook with a sheet for each summary."""

from __future__ import annotations

from collections.abc import Callable
from operator import methodcaller
from pathlib import Path

import pandas as pd
import sqlalchemy as sa

from etdb.export import names_in
from etdb.export.workbook import Sheet, Subject, write_workbook
from etdb.findings.answer import findings
from etdb.notes import note, warn
from etdb.output.files import replacing
from etdb.overview import Overview
from etdb.queries.catalog.models import models
from etdb.queries.choice import estimate_warning
from etdb.queries.delegation import DELEGATION_BY
from etdb.queries.latency import LATENCY_BY
from etdb.queries.latency.timeline import timeline
from etdb.queries.memory import MEMORY_BY
from etdb.queries.size import SIZE_BY
from etdb.results import Answer

Question = Callable[[Overview], Answer]


def _by(question: str, groupings: tuple[str, ...]) -> dict[str, Question]:
    return {f"{question.title()} by {by}": methodcaller(question, by) for by in groupings}


def _runs(connection: sa.Connection, model: str) -> pd.DataFrame:
    table = models(connection)
    return table[table["model"] == model]


_SHEETS: dict[str, Question] = {
    "Findings": lambda overview: overview.ask(lambda _: findings(overview)),
    "Runs": lambda overview: overview.ask(_runs, overview.model),
    **_by("delegation", DELEGATION_BY),
    **_by("latency", LATENCY_BY),
    "Timeline": lambda overview: overview.ask(timeline, overview.name),
    "Fallbacks": Overview.fallbacks,
    **_by("size", SIZE_BY),
    **_by("memory", MEMORY_BY),
    "Accuracy": Overview.accuracy,
}


def export(connection: sa.Connection, out: Path, name: str | None) -> list[Path]:
    overviews = [Overview(connection, each, None) for each in names_in(connection, name)]
    with replacing(out) as draft, draft.open("wb") as file:
        sheets = [
            Sheet(title, {_subject(overview): ask(overview) for overview in overviews})
            for title, ask in _SHEETS.items()
        ]
        write_workbook(file, sheets)
    for overview in overviews:
        if overview.is_estimated:
            warn(estimate_warning(overview.name))
    note("the sheet Contents says what is missing and why; Notes, how to read the rest")
    return [out]


def _subject(overview: Overview) -> Subject:
    return Subject(overview.model, overview.name.partition("@")[2] or None)
