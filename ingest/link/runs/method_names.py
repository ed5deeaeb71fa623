"""Give each pattern of a run its method's name, or a placeholder and a note that explains it."""

from collections import Counter
from collections.abc import Sequence

from etdb.errors import UsageError
from etdb.ingest.link.facts import MethodFacts
from etdb.ingest.link.runs.recognition import CONSTANT, UNFINISHED, UNKNOWN, UNSPLIT, MethodMatch
from etdb.store.names import listed
from etdb.store.rows import Row
from etdb.store.writer import Columns
from etdb.text.arguments import option

#: These notes are stored, so they name the flag even for a caller in Python.
_NOTES = {
    UNKNOWN: "a dump does not name its methods; load the .pte, or name it with --method",
    CONSTANT: "they ran no instruction, as the methods that return a constant do",
    UNFINISHED: "they stopped part of the way through, as after an error or with Method::step",
    UNSPLIT: "an earlier etdb stored all of Method::step as one iteration; load its dump again",
}


def name_patterns(
    patterns: Sequence[Row],
    matches: dict[int, MethodMatch],
    methods: Sequence[MethodFacts],
    stated: Sequence[str],
) -> list[Columns]:
    """Return each pattern's derived columns. `matches` is by id, for executions but not loads."""
    executions = [pattern for pattern in patterns if pattern.id in matches]
    assigned = _assign_stated(executions, matches, stated)
    rows = [_execution_row(p.id, matches[p.id], assigned.get(p.id)) for p in executions]
    _number_placeholders(rows)
    # A method load has no name either, and the next iteration may be of another method.
    named: Columns = {"method_id": None, "method_name": "(method load)"}
    if len(methods) == 1 and rows and rows[0]["method_id"] == methods[0].id:
        named = {"method_id": methods[0].id, "method_name": methods[0].name}
    loads = [pattern for pattern in patterns if pattern.id not in matches]
    return rows + [{"id": p.id, "stated_method": None, "note": None} | named for p in loads]


def _assign_stated(
    patterns: Sequence[Row], matches: dict[int, MethodMatch], stated: Sequence[str]
) -> dict[int, str | None]:
    """Assign the method names that the user gave, in order, to the patterns that need one."""
    assigned = {pattern.id: pattern.stated_method for pattern in patterns}
    unnamed = [
        id_
        for id_, match in matches.items()
        if len(match.candidates) > 1 or (not match.candidates and match.placeholder == UNKNOWN)
    ]
    for name in stated:
        allows = [id_ for id_, each in matches.items() if name in [m.name for m in each.candidates]]
        eligible = [id_ for id_ in unnamed if id_ in allows or not matches[id_].candidates]
        if eligible:
            assigned[eligible[0]] = name
            unnamed.remove(eligible[0])
        elif not allows:
            fitting = sorted(
                {method.name for each in matches.values() for method in each.candidates}
            )
            hint = f"; they fit {listed(fitting)}" if fitting else ""
            given = option("method", name)
            raise UsageError(f"{given}: no iterations of this run can be that method{hint}")
    return assigned


def _execution_row(pattern_id: int, match: MethodMatch, stated: str | None) -> Columns:
    row: Columns = {"id": pattern_id, "stated_method": stated, "method_id": None, "note": None}
    candidates = [m for m in match.candidates if m.name == stated] or match.candidates
    if len(candidates) == 1:
        return row | {"method_id": candidates[0].id, "method_name": candidates[0].name}
    if stated and not candidates:
        return row | {"method_name": stated}
    if candidates and match.placeholder != CONSTANT:
        choices = [method.name for method in candidates]
        return row | {
            "method_name": f"({' or '.join(choices)})" if len(choices) < 4 else "(unknown method)",
            "note": f"the methods {listed(choices)} cannot be told apart by their events; "
            "load the dump again with --method to name the one that ran",
        }
    return row | {"method_name": f"({match.placeholder})", "note": _NOTES[match.placeholder]}


def _number_placeholders(rows: list[Columns]) -> None:
    """Number equal placeholders, so that what may be different methods is not averaged together."""
    totals = Counter(row["method_name"] for row in rows if row["note"])
    seen: Counter[str] = Counter()
    for row in rows:
        name = row["method_name"]
        if row["note"] and totals[name] > 1:
            seen[name] += 1
            row["method_name"] = f"{name[:-1]} {seen[name]})"
