"""Read the findings' frame as a list of things to do, for the terminal, the browser and HTML."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from etdb.findings.finding import Stake
from etdb.ingest.decoding.stack_trace import is_library_code
from etdb.output.cells import Cells, rows_of
from etdb.output.terminal import visible
from etdb.output.wrapping import wrapped
from etdb.text.numbers import whole_percent

NOTHING_TO_DO = "Nothing needs action."
_LABELS = {
    Stake.DOES_NOT_RUN: "does not run",
    Stake.WRONG_OUTPUT: "wrong output",
    Stake.MAY_FAIL: "may fail",
    Stake.UNRELIABLE_FIGURE: "unreliable figures",
}
_PACKAGE_FOLDER = re.compile(r".*[/\\](site|dist)-packages[/\\]")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")


class Action(NamedTuple):
    kind: str
    stake: Stake
    #: What is at stake or, for a cost, its share; None for a cost with no share.
    label: str | None
    sentence: str
    #: The first sentence of each finding that this one explains.
    symptoms: list[str]
    #: Source lines with their code: the user's, and then the package's that it leads to.
    lines: list[tuple[str, str | None]]
    fix: str | None
    details: str | None
    #: Its row's position in the frame, from 1.
    position: int


def actions_in(frame: pd.DataFrame) -> list[Action]:
    """Return the findings that need action, with their symptoms, which follow them in the frame."""
    found: list[Action] = []
    for position, row in enumerate(rows_of(frame), 1):
        if Stake(row["stake"]) is Stake.FACT:
            continue
        if row["explained_by"]:
            found[-1].symptoms.append(_SENTENCE_END.split(row["finding"])[0])
        else:
            found.append(_action(row, position))
    return found


def _action(row: Cells, position: int) -> Action:
    stake, share = Stake(row["stake"]), row["share_pct"]
    label = _LABELS.get(stake, None if share is None else whole_percent(share))
    if row["kind"] == "quantization":  # Its error may well be one that the user accepts.
        label = "accuracy"
    places = (row["source"], row["code"]), (row["library_source"], row["library_code"])
    lines = [(shown, code) for source, code in places if (shown := shown_source(source))]
    return Action(
        row["kind"], stake, label, row["finding"], [], lines, row["fix"], row["details"], position
    )


def shown_source(source: str | None) -> str | None:
    """Shorten a package's line. A line of torch itself, as in nn.Linear, tells a reader nothing."""
    if source is None or is_library_code(source.rpartition(":")[0]):
        return None
    return _PACKAGE_FOLDER.sub("", source)


def as_lines(action: Action, number: int, width: int) -> Iterator[str]:
    """Lay an action out as an item of a numbered list. An arrow in the margin marks its fix."""
    marker = f"{number}. "
    indent = " " * len(marker)
    label = f"[{action.label}] " if action.label else ""
    yield from wrapped(label + action.sentence, width, marker, indent)
    for symptom in action.symptoms:
        yield from wrapped(symptom, width, f"{indent}also: ", f"{indent}      ")
    for source, code in action.lines:
        yield visible(f"{indent}{source}  {code or ''}".rstrip())
    if action.fix:
        yield from wrapped(action.fix, width, f"{'->':<{len(indent)}}fix: ", f"{indent}     ")
