"""The report's sections that have tables and no chart."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from etdb.queries.counters.display import with_whole_numbers
from etdb.questions import Question
from etdb.report.parts import Block, Section, TableBlock, VerdictBlock, section, tables
from etdb.results import Answer

_GUIDES = {
    "needs": "The kernels, backends, libraries and files that an application needs to load it.",
    "counters": "The run's figures that are not times of events, such as a board's counters.",
}
_FOR_READING = {
    # A kernel's keys are for scripts; its dtypes and layouts say the same in words.
    "needs": lambda frame: frame.drop(columns="kernel_keys", errors="ignore"),
    "counters": with_whole_numbers,
}


def only_tables(question: Question, answers: Mapping[str, Answer]) -> Section:
    """Make any question's section: its answer in words, and a table for each grouping."""
    name = question.name

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        if said := [*filter(None, [frame.attrs.get("headline")]), *frame.attrs.get("lines", ())]:
            yield VerdictBlock(said[0], said[1:])
        for table in tables(name, answers, question.by_keyword):
            yield replace(table, frame=_FOR_READING.get(name, lambda same: same)(table.frame))

    first = min(answers.values(), key=lambda answer: answer.frame is None)
    return section(name.title(), _GUIDES.get(name, question.summary), first, blocks)


def failures(answer: Answer) -> Section:
    guide = "What went wrong in each run. The findings explain what no later run has cleared."
    command = "sql DB 'select * from failure'"
    return section("Failures", guide, answer, lambda rows: [TableBlock("Failures", rows, command)])
