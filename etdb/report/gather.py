"""Gathering one model's answers into a report."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from etdb.findings.answer import findings
from etdb.output.files import output_path, write_text
from etdb.overview import Overview
from etdb.queries.history.answer import history_by_device
from etdb.queries.history.points import matching_models
from etdb.queries.latency.timeline import timeline as timeline_query
from etdb.report.colours import Palette
from etdb.report.page import page
from etdb.report.parts import Section
from etdb.report.sections.accuracy import accuracy
from etdb.report.sections.change import change
from etdb.report.sections.delegation import delegation, fallbacks
from etdb.report.sections.findings import first_things
from etdb.report.sections.footprint import memory, size
from etdb.report.sections.history import history
from etdb.report.sections.time import spread, time_by_module
from etdb.report.sections.timeline import timeline
from etdb.results import Answer
from etdb.store import Store, names


def report(
    store: Store,
    name: str | None,
    baseline: str | None,
    builds: str | None,
    output: str | os.PathLike[str],
) -> Path:
    path = output_path(output)
    with store.reading() as connection:
        overview = Overview(connection, name, baseline)
        sections = [*_sections(overview), _history(overview, builds)]
    write_text(path, page(overview.name, overview.baseline, sections))
    return path


def _sections(overview: Overview) -> list[Section]:
    """In the order of the page. Each grouping that is asked for becomes a table."""
    palette = Palette()
    times = _by(overview.latency, "module", "operator", "op_type", "source", "backend", "method")
    nodes = _by(overview.delegation, "method", "backend", "delegate", "op_type", "module")
    return [
        first_things(findings(overview), times["method"].notes),
        time_by_module(times, palette),
        timeline(overview.ask(timeline_query, overview.name), palette),
        spread(overview.latency("iteration"), times["method"]),
        delegation(nodes, palette),
        fallbacks(overview.fallbacks(), palette),
        memory(_by(overview.memory, "arena", "module", "tensor", "instruction")),
        size(_by(overview.size, "section", "module", "tensor", "delegate", "kernel")),
        accuracy(overview.accuracy()),
        change(_by(overview.diff, "module", "op_type", "backend")),
    ]


def _history(overview: Overview, builds: str | None) -> Section:
    """Of the model, its baseline's model, and those that the glob `builds` matches."""
    globs = [overview.model]
    if overview.baseline is not None:
        globs.append(names.find(overview.connection, overview.baseline)[0].name)
    if builds is not None:
        globs += matching_models(overview.connection, [builds]).values()
    return history(overview.ask(history_by_device, tuple(globs)), overview.name)


def _by(ask: Callable[[str], Answer], *groupings: str) -> dict[str, Answer]:
    return {by: ask(by) for by in groupings}
