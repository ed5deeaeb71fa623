"""Export a workbook with a sheet for each grouping of each question."""

from collections.abc import Callable, Sequence
from operator import methodcaller
from pathlib import Path

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.export import names_in
from etdb.export.workbook import Sheet, WorkbookSubject, write_workbook
from etdb.findings.answer import findings
from etdb.notes import note, warn
from etdb.output.files import replacing
from etdb.overview import Overview
from etdb.queries.catalog.models import models
from etdb.queries.compare import COMPARE_BY
from etdb.queries.failures.listing import failure_table
from etdb.queries.latency.answer import latency
from etdb.queries.latency.timeline import timeline
from etdb.queries.quantization.saved import ADVICE
from etdb.questions.registry import questions
from etdb.results import Answer
from etdb.store import names
from etdb.store.folding import read_folding
from etdb.text.arguments import options_as_flags


def _runs(connection: sa.Connection, model: str) -> pd.DataFrame:
    table = models(connection)
    return table[table["model"] == model]


def _folded(connection: sa.Connection, name: str) -> pd.DataFrame:
    model, _ = names.find(connection, name)
    if not read_folding(connection, model.id):
        raise NoDataError(f"{model.name} has no repeated blocks to fold")
    return latency(connection, name, "module", None, 0, None, fold=True)


def _harm_by_module(overview: Overview) -> Answer:
    """Return the saved ranking by module. If none is saved, say so as the sheet by output does."""
    outputs = overview.quantization("output")
    return outputs if outputs.frame is None else overview.quantization("module")


def _comparisons(overviews: Sequence[Overview], by: str) -> Sheet:
    """Compare each model with its other builds, unless an earlier model's rows hold it."""
    answers, shown_with = {}, dict[str, str]()
    for overview in overviews:
        if first := shown_with.get(overview.model):
            answers[_subject(overview)] = Answer(None, f"it is in the rows of {first}")
            continue
        answers[_subject(overview)] = overview.builds(by)
        if (totals := overview.builds().frame) is not None:
            shown_with |= dict.fromkeys(totals["name"], overview.model)
    return Sheet("Compare" if by == "name" else f"Compare by {by}", answers)


def _sheets() -> dict[str, Callable[[Overview], Answer]]:
    """Return each sheet's title, and how to get one model's rows for it."""
    sheets: dict[str, Callable[[Overview], Answer]] = {
        "Findings": lambda overview: overview.ask(lambda _: findings(overview)),
        "Runs": lambda overview: overview.ask(_runs, overview.model),
        "Failures": lambda overview: overview.ask(failure_table, overview.as_given),
    }
    for name, question in questions().items():
        groupings = question.groupings(question.in_workbook)
        for by in groupings:
            title = f"{name.title()} by {by}" if len(groupings) > 1 else name.title()
            sheets.setdefault(title, methodcaller("answer", name, by))
        if name == "latency":
            sheets["Latency folded"] = lambda overview: overview.ask(_folded, overview.name)
            sheets["Timeline"] = lambda overview: overview.ask(timeline, overview.name)
        if name == "fallbacks":
            sheets["Fallbacks by cause"] = methodcaller("fallbacks", "cause")
        if name == "quantization":
            sheets["Quantization by module"] = _harm_by_module
            sheets["Quantization by output"] = methodcaller("quantization", "output")
            sheets["Quantization advice"] = methodcaller("quantization", ADVICE)
    sheets["Accuracy"] = sheets.pop("Accuracy")  # The last sheet.
    return sheets


def export(connection: sa.Connection, out: Path, name: str | None) -> list[Path]:
    overviews = [Overview(connection, each, None) for each in names_in(connection, name)]
    # The file is the same however it was made, so its hints name the command's flags.
    with replacing(out) as draft, draft.open("wb") as file, options_as_flags():
        sheets = [
            Sheet(title, {_subject(overview): ask(overview) for overview in overviews})
            for title, ask in _sheets().items()
        ]
        sheets[-1:-1] = [_comparisons(overviews, by) for by in COMPARE_BY]
        write_workbook(file, sheets)
    for overview in overviews:
        for warning in overview.latency("method").warnings:
            warn(warning if overview.name in warning else f"{overview.name}: {warning}")
    note("the sheet Contents says what is missing and why; Notes, how to read the rest")
    return [out]


def _subject(overview: Overview) -> WorkbookSubject:
    return WorkbookSubject(overview.model, overview.name.partition("@")[2] or None)
