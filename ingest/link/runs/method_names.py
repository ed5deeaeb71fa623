"""Naming each pattern of a run: by its method, or by a stand-in with the reason."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from etdb.errors import UsageError
from etdb.ingest.link.facts import Method
from etdb.ingest.link.runs.recognition import Verdict
from etdb.store.names import listed
from etdb.store.rows import Row
from etdb.store.writer import Columns

_WHY = {
    "unknown method": "a dump does not name its methods; load the .pte, or name it with --method",
    "constant method": "they ran no instruction, as the methods that return a constant do",
    "unfinished": "they stopped part of the way through, as after an error",
}


def name_patterns(
    patterns: Sequence[Row],
    verdicts: dict[int, Verdict],
    methods: Sequence[Method],
    stated: Sequence[str],
) -> list[Columns]:
    """The derived columns of each pattern. `verdicts` has those of executions, by id."""
    executions = [pattern for pattern in patterns if pattern.id in verdicts]
    statements = _statements(executions, verdicts, stated)
    rows = [_execution(p.id, verdicts[p.id], statements.get(p.id)) for p in executions]
    _number_stand_ins(rows)
    # A load does not name its method either, and the next iteration need not be of that method.
    named: Columns = {"method_id": None, "method_name": "(method load)"}
    if len(methods) == 1 and rows and rows[0]["method_id"] == methods[0].id:
        named = {"method_id": methods[0].id, "method_name": methods[0].name}
    loads = [pattern for pattern in patterns if pattern.id not in verdicts]
    return rows + [{"id": p.id, "stated_method": None, "note": None} | named for p in loads]


def _statements(
    patterns: Sequence[Row], verdicts: dict[int, Verdict], stated: Sequence[str]
) -> dict[int, str | None]:
    """Hand the names that the user gave to the patterns that need one, in order."""
    statements = {pattern.id: pattern.stated_method for pattern in patterns}
    is_open = [
        id_
        for id_, verdict in verdicts.items()
        if len(verdict.candidates) > 1
        or (not verdict.candidates and verdict.stand_in != "unfinished")
    ]
    for name in stated:
        allows = [id_ for id_, v in verdicts.items() if name in [m.name for m in v.candidates]]
        takers = [id_ for id_ in is_open if id_ in allows or not verdicts[id_].candidates]
        if takers:
            statements[takers[0]] = name
            is_open.remove(takers[0])
        elif not allows:
            fitting = sorted({method.name for v in verdicts.values() for method in v.candidates})
            hint = f"; they fit {listed(fitting)}" if fitting else ""
            raise UsageError(f"--method {name}: no iterations of this run can be that method{hint}")
    return statements


def _execution(pattern_id: int, verdict: Verdict, stated: str | None) -> Columns:
    row: Columns = {"id": pattern_id, "stated_method": stated, "method_id": None, "note": None}
    candidates = [m for m in verdict.candidates if m.name == stated] or verdict.candidates
    if len(candidates) == 1:
        return row | {"method_id": candidates[0].id, "method_name": candidates[0].name}
    if stated and not candidates:
        return row | {"method_name": stated}
    if candidates and verdict.stand_in != "constant method":
        choices = [method.name for method in candidates]
        return row | {
            "method_name": f"({' or '.join(choices)})" if len(choices) < 4 else "(unknown method)",
            "note": f"the methods {listed(choices)} cannot be told apart by their events; "
            "load the dump again with --method to name the one that ran",
        }
    return row | {"method_name": f"({verdict.stand_in})", "note": _WHY[verdict.stand_in]}


def _number_stand_ins(rows: list[Columns]) -> None:
    """Patterns that are not known to be one method must not be averaged together."""
    totals = Counter(row["method_name"] for row in rows if row["note"])
    seen: Counter[str] = Counter()
    for row in rows:
        name = row["method_name"]
        if row["note"] and totals[name] > 1:
            seen[name] += 1
            row["method_name"] = f"{name[:-1]} {seen[name]})"
