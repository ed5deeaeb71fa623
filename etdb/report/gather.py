"""Gather one model's answers into a report."""

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from etdb.diagram.grouping import FOLD_FROM
from etdb.findings.answer import findings
from etdb.output.files import output_path, write_text
from etdb.overview import Overview
from etdb.queries.diff import DEFAULT_WARMUP
from etdb.queries.diff.answer import DiffOptions, diff
from etdb.queries.failures.listing import failure_table
from etdb.queries.latency.placement import folded_operators, unattributed_by_module
from etdb.queries.latency.timeline import timeline as timeline_query
from etdb.queries.memory.kv_cache import read_kv_caches
from etdb.queries.quantization.saved import ADVICE
from etdb.questions.registry import questions
from etdb.report.colours import Palette
from etdb.report.graph.section import graph
from etdb.report.notebook import shown_in_notebook
from etdb.report.page import page
from etdb.report.parts import FOLDED, Section
from etdb.report.sections.accuracy import accuracy
from etdb.report.sections.builds import builds
from etdb.report.sections.change import change
from etdb.report.sections.delegation import delegation, fallbacks
from etdb.report.sections.footprint import memory, size
from etdb.report.sections.history import history
from etdb.report.sections.llm import llm
from etdb.report.sections.plain import failures, only_tables
from etdb.report.sections.quantization import quantization
from etdb.report.sections.ram import ram
from etdb.report.sections.roofline import roofline
from etdb.report.sections.summary import summary_and_findings
from etdb.report.sections.time import spread, time_by_module
from etdb.report.sections.timeline import timeline
from etdb.results import Answer
from etdb.store import Store
from etdb.store.sharing import sharing
from etdb.store.texts import equal_texts_shared
from etdb.text.arguments import options_as_flags
from etdb.values.frames import text_as_objects

#: The groupings that then have a folded table too.
_FOLDABLE = dict.fromkeys(
    ("latency", "delegation", "roofline", "memory", "quantization", "diff"), ("module",)
) | {"size": ("module", "tensor")}


def report(
    store: Store,
    name: str | None,
    baseline: str | None,
    history_glob: str | None,
    others: Sequence[str],
    output: str | os.PathLike[str],
) -> Path:
    path = output_path(output)
    with (
        store.reading() as connection,
        options_as_flags(),  # The file is the same however it was made.
        sharing(),
        equal_texts_shared(connection),
        text_as_objects(),
    ):
        overview = Overview(connection, name, baseline)
        sections = _sections(overview, history_glob, others)
    write_text(path, page(overview.name, overview.baseline, sections))
    return shown_in_notebook(path)


def _sections(overview: Overview, history_glob: str | None, others: Sequence[str]) -> list[Section]:
    """Return the sections that have charts, then a section of tables for each other question."""

    is_folded = any(
        overview.folding.instances(name) >= FOLD_FROM
        for name in set(overview.folding.folded_paths.values())
    )

    def answers(name: str) -> dict[str, Answer]:
        question, found = questions()[name], {}
        for by in question.groupings(question.in_report):
            # These are the longest tables, and no section asks what kinds their rows are.
            with_kinds = name != "latency" or by == "method"
            if is_folded and by and by in _FOLDABLE.get(name, ()):
                found[f"{FOLDED}{by}"] = _folded(overview, name, by, with_kinds)
            found[by or ""] = overview.answer(name, by, with_kinds=with_kinds)
        return found

    palette, found = Palette(), overview.ask(lambda _: findings(overview))
    # The graph is first, so that the tables can reuse the memory that drawing it takes.
    drawn = graph(overview, found, palette)
    folded_times = overview.ask(folded_operators, overview.name) if is_folded else None
    folded_fallbacks = overview.answer("fallbacks", fold=True) if is_folded else None
    causes = overview.answer("fallbacks", "cause", fold=is_folded)
    # Unlike any other question, this one is left out where no file could answer it.
    is_llm = overview.llm().frame is not None or read_kv_caches(
        overview.connection, overview.model_id
    )
    times = answers("latency")
    failed = overview.ask(failure_table, overview.as_given)
    charted = {
        "findings": summary_and_findings(overview, found),
        "failures": [] if failed.frame is None else [failures(failed)],
        "graph": [drawn],
        "llm": [llm(answers("llm"))] if is_llm else [],
        "latency": [
            time_by_module(
                times, overview.ask(unattributed_by_module, overview.name), folded_times, palette
            ),
            timeline(overview.ask(timeline_query, overview.name), times["method"], palette),
            spread(overview.latency("iteration"), times["method"]),
        ],
        "delegation": [delegation(answers("delegation"), palette)],
        "fallbacks": [
            fallbacks(
                overview.fallbacks(), folded_fallbacks, palette, causes, times["operator"].notes
            )
        ],
        "roofline": [roofline(answers("roofline"))],
        "memory": [ram(overview.memory("part")), memory(answers("memory"))],
        "size": [size(answers("size"))],
        "accuracy": [accuracy(overview.accuracy())],
        "quantization": [quantization(answers("quantization"), overview.quantization(ADVICE))],
        "compare": [
            builds(overview.builds("name", others), overview.builds("module", others, is_folded))
        ],
        "diff": [change(answers("diff"))],
        "history": [history(overview.history(history_glob), overview.name)],
    }
    rest = [each for name, each in questions().items() if each.in_report and name not in charted]
    return [*chain(*charted.values()), *(only_tables(each, answers(each.name)) for each in rest)]


def _folded(overview: Overview, question: str, by: str, with_kinds: bool) -> Answer:
    if question == "diff" and overview.baseline is not None:
        options = DiffOptions(by, None, DEFAULT_WARMUP, None, None, fold=True)
        return overview.ask(diff, overview.baseline, overview.name, options, True)
    return overview.answer(question, by, fold=True, with_kinds=with_kinds)
