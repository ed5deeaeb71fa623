"""Results that are not DataFrames, all public but `Answer`, and the warnings of those that are."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec

from etdb.errors import CheckError
from etdb.notes import collect_notes, log_note

if TYPE_CHECKING:
    import pandas as pd

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class LoadedFile:
    """One input of a load."""

    name: str
    kind: str
    #: What it held, in words, such as "2 methods, 41 instructions".
    contents: str
    #: False if the model already held it.
    is_new: bool


@dataclass(frozen=True)
class LoadResult:
    """What one call of `Database.load` stored."""

    model: str
    files: tuple[LoadedFile, ...]
    #: The runs that the files hold, whether new or not.
    runs: tuple[str, ...]
    #: The commands that the model can now answer, such as "delegation" and "latency".
    answers: tuple[str, ...]
    #: For each run of an LLM, a sentence on the phases that were found, and how.
    phases: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Answer:
    """A query's result or its error, for a report or workbook that must go on after a failure."""

    frame: pd.DataFrame | None
    #: Why there is no frame, and which file would give one.
    missing: str | None = None
    notes: tuple[str, ...] = ()
    #: The frame with the internal columns that say what each row is, such as `_kind`.
    with_kinds: pd.DataFrame | None = None
    #: Those of the notes without which the answer could mislead.
    warnings: tuple[str, ...] = ()


@dataclass
class DelegationBreakdown:
    """How many nodes of one type are inside and outside delegates; None if the files do not say."""

    op_type: str = ""
    delegated: int | None = 0
    non_delegated: int | None = 0


@dataclass
class DelegationInfo:
    """A stand-in for the result of ExecuTorch's `get_delegation_info`."""

    num_delegated_subgraphs: int | None
    num_delegated_nodes: int | None
    num_non_delegated_nodes: int | None
    delegation_by_operator: dict[str, DelegationBreakdown]

    def get_summary(self) -> str:
        """Return the three totals, one per line."""
        totals = {
            "Total delegated subgraphs": self.num_delegated_subgraphs,
            "Number of delegated nodes": self.num_delegated_nodes,
            "Number of non-delegated nodes": self.num_non_delegated_nodes,
        }
        return "".join(
            f"{label}: {'unknown' if total is None else total}\n" for label, total in totals.items()
        )

    def get_operator_delegation_dataframe(self) -> pd.DataFrame:
        """Return a row for each operator type, sorted, and a last row `Total`."""
        from etdb.values.frames import frame

        rows = [
            (op_type, counts.delegated, counts.non_delegated)
            for op_type, counts in sorted(self.delegation_by_operator.items())
        ]
        rows.append(("Total", self.num_delegated_nodes, self.num_non_delegated_nodes))
        columns = {
            "op_type": str,
            "occurrences_in_delegated_graphs": int,
            "occurrences_in_non_delegated_graphs": int,
        }
        return frame(rows, columns)


@dataclass(frozen=True)
class Node:
    """One node of a graph. Each name in it can be passed to `Database.node` in turn."""

    name: str
    #: operator; input, parameter, buffer, constant or output; root, module, branch or delegate.
    kind: str
    #: What an operator calls, or a module's class.
    op: str | None
    method: str
    stage: str
    #: The innermost module around it; None at the top level.
    module: str | None
    #: As `file:line`.
    source: str | None
    code: str | None
    #: The dtype and shape are those of a value, or of an operator that has one result.
    dtype: str | None
    shape: tuple[int | str, ...] | None
    #: The backend that took an operator, or whose delegate this is.
    backend: str | None
    inputs: tuple[str, ...]
    consumers: tuple[str, ...]
    #: A graph's direct children, or the graphs that an operator calls.
    elements: tuple[str, ...]
    #: The operators of an earlier stage that it came from, each as (stage, name).
    origins: tuple[tuple[str, str], ...]
    arguments: dict[str, Any]


def keeps_warnings(query: Callable[Arguments, pd.DataFrame]) -> Callable[Arguments, pd.DataFrame]:
    """Make a query list its warnings in its frame's `attrs["warnings"]`, besides logging them."""

    @wraps(query)
    def ask(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> pd.DataFrame:
        frame = None
        try:
            with collect_notes() as notes:
                frame = query(*arguments, **keywords)
            return frame
        except CheckError as error:
            frame = error.results
            raise
        finally:
            for message, level in notes.items():
                log_note(level, message)
            if frame is not None:
                warnings = [message for message in notes if notes[message] >= logging.WARNING]
                listed = [*frame.attrs.get("warnings", ()), *warnings]
                frame.attrs["warnings"] = list(dict.fromkeys(listed))

    return ask
