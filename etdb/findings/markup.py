"""The findings as HTML, for the report and for a notebook."""

import re
from functools import partial
from html import escape
from pathlib import PureWindowsPath

import pandas as pd

from etdb.findings.actions import NOTHING_TO_DO, Action, actions_in
from etdb.findings.finding import Stake
from etdb.output.cells import Cells, rows_of
from etdb.output.terminal import visible

_CODE = re.compile(r"`([^`]*)`")
_NOTEBOOK_STYLE = (
    "<style>.etdb .finding{margin:6px 0;padding-left:10px;border-left:3px solid #0072b2}"
    ".etdb .finding p{margin:2px 0}.etdb .source{margin-right:8px;font-family:monospace}</style>"
)


def as_html(frame: pd.DataFrame, has_graph: bool = False) -> str:
    """Give the actions, and then the facts and what was not checked, which are folded.

    With `has_graph`, a finding about a module links to its place in the report's graph.
    """
    actions = actions_in(frame)
    rows = dict(enumerate(rows_of(frame), 1))
    links = {position: _graph_link(row) * has_graph for position, row in rows.items()}
    parts = [_action(action, links[action.position]) for action in actions]
    facts = [
        f'<span id="finding-{position}">{_prose(row["finding"])}</span>'
        + _line(row["source"], row["code"], " ")
        + links[position]
        for position, row in rows.items()
        if row["stake"] == Stake.FACT.value or row["explained_by"]
    ]
    parts += _folded("Facts and symptoms in full", facts, is_open=False)
    parts += _folded("Not checked", list(map(_prose, frame.attrs["unchecked"])), not actions)
    return "\n".join(parts)


def show_in_notebook(frame: pd.DataFrame) -> None:
    """Make a notebook show this frame as a list, since pandas would cut its sentences short.

    It stays a plain DataFrame, and one that is derived from it is shown as a table.
    """
    object.__setattr__(frame, "_repr_html_", partial(_for_notebook, frame, frame.copy()))


def _for_notebook(frame: pd.DataFrame, original: pd.DataFrame) -> str | None:
    if not frame.equals(original):
        table: str | None = type(frame)._repr_html_(frame)  # type: ignore[attr-defined]
        return table
    # The classes keep a name with dollar signs from being set as mathematics.
    opening = '<div class="etdb tex2jax_ignore mathjax_ignore">'
    if summary := original.attrs["summary"]:
        opening += f'<p class="summary">{_prose(summary)}</p>'
    if not actions_in(original):
        opening += f"<p><strong>{NOTHING_TO_DO}</strong></p>"
    return f"{_NOTEBOOK_STYLE}{opening}{as_html(original)}</div>"


def _graph_link(row: Cells) -> str:
    if row["module"] is None:
        return ""
    place = "".join(f' data-{key}="{escape(row[key])}"' for key in ("method", "module") if row[key])
    return f' <a href="#graph"{place}>Show in the graph</a>'


def _action(action: Action, link: str) -> str:
    label = f'<strong class="stake">{escape(action.label)}</strong> ' if action.label else ""
    parts = [f"<p>{label}{_prose(action.sentence)}{link}</p>"]
    parts += [f"<p>Also: {_prose(symptom)}</p>" for symptom in action.symptoms]
    parts += [f"<p>{_line(source, code)}</p>" for source, code in action.lines]
    if action.fix:
        parts.append(f'<p class="fix"><strong>Fix:</strong> {_prose(action.fix)}</p>')
    opening = f'<div class="finding {action.stake.value}" id="finding-{action.position}">'
    return f"{opening}{' '.join(parts)}</div>"


def _line(source: str | None, code: str | None, lead: str = "") -> str:
    if source is None:
        return ""
    name = PureWindowsPath(source).name  # A report is passed on, so it names no folders.
    where = f'{lead}<span class="source">{_text(name)}</span>'
    return f"{where} <code>{_text(code)}</code>" if code else where


def _folded(title: str, items: list[str], is_open: bool) -> list[str]:
    body = f"<summary>{title}</summary><ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>"
    return [f"<details{' open' * is_open}>{body}</details>"] if items else []


def _prose(text: str) -> str:
    return _CODE.sub(r"<code>\1</code>", _text(text))


def _text(text: str) -> str:
    return escape(visible(text))
