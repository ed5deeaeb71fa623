"""Findings about the operators that were not delegated. Each names a cause, not a symptom."""

from collections.abc import Iterator

import sqlalchemy as sa

from etdb.findings.delegation.causes import causes_by_fix, kernel_libraries
from etdb.findings.finding import (
    Finding,
    Stake,
    details,
    layer,
    phase_options,
    rows_in,
    timed_label,
)
from etdb.findings.time import median_of, rows_by, slowest_methods, time_of
from etdb.ingest.records.kernels import WRITE_BACK
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.queries.fallbacks.causes import BOUNDARY, NOT_LOWERED
from etdb.queries.fallbacks.reasons import why_no_reason
from etdb.store import schema as s
from etdb.store.labels import TOP_LEVEL
from etdb.text.numbers import counted, whole_percent
from etdb.text.words import sentence
from etdb.values.operator_kinds import BOOKKEEPING, CUSTOM, ORDINARY, base_name, is_copy, is_recast

#: A cost is worth acting on from this share of a method on.
NOTABLE_PCT = 5
#: Or from this share on, if it is mostly a bound on what merging delegates would save.
_NOTABLE_BOUND_PCT = 10
#: The most causes to report beside the first.
_MAX_OTHERS = 2


def costliest_fallback(overview: Overview) -> Iterator[Finding]:
    """Report the cause of fallbacks that matters most, and the next few if they matter too."""
    on_cpu = [row for row in each_once(overview) if row["kind"] != BOOKKEEPING]
    delegates = {row["delegated_subgraphs"] for row in rows_in(overview.delegation("method"))}
    if on_cpu and delegates == {0} and not kernel_libraries(overview):
        yield _nothing_delegated(overview, on_cpu)
        return
    causes = ranked_causes(overview)
    total = sum(row["_ordinary"] for row in on_cpu)
    # With no time to go by, a further cause must both compute and split the delegate.
    others = [row for row in causes[1:] if _is_timed(row) or (row["_computes"] and row["_gaps"])]
    others = list(filter(is_notable, others))
    for number, row in enumerate([*causes[:1], *others[:_MAX_OTHERS]]):
        finding = _about(overview, row, total)
        if number:
            yield finding._replace(kind="other_fallback")
        else:  # Its amount is about the model, and does not depend on how fallbacks are grouped.
            yield finding._replace(amount=_slowest_one(overview, row) if _is_timed(row) else total)


def _slowest_one(overview: Overview, cause: Cells) -> float:
    """Return the median of the slowest single fallback, in the cause's phase."""
    rows = (row for row in causes_by_fix(overview) if row.get("phase") == cause.get("phase"))
    return float(max(row["_slowest"] for row in rows))


def each_once(overview: Overview) -> list[Cells]:
    """Return the causes, with each method's times from its first phase: decode."""
    rows = causes_by_fix(overview)
    first = {row["method"]: row.get("phase") for row in reversed(rows)}
    return [row for row in rows if row.get("phase") == first[row["method"]]]


def ranked_causes(overview: Overview) -> list[Cells]:
    """Return the causes of ordinary fallbacks, each once, those worth acting on first.

    A cause that matters only in prefill is given with its time there.
    """
    rows = [row for row in causes_by_fix(overview) if row["kind"] == ORDINARY]
    if not any(map(_is_timed, rows)):
        rows.sort(key=lambda row: (not row["_gaps"], not row["_computes"], _only_moves(row)))
    once: dict[tuple[str | None, ...], Cells] = {}
    for row in sorted(rows, key=lambda row: not is_notable(row)):
        once.setdefault((row["method"], row["op"], row["cause"], row["fix"]), row)
    return list(once.values())


def is_notable(row: Cells) -> bool:
    """Return whether a cause is worth acting on. Where no run says, go by what it does."""
    if not _is_timed(row):
        return bool(row["_gaps"] or row["_computes"])
    is_large = _is_slow(row) or (row["max_saving_pct"] or 0) >= _NOTABLE_BOUND_PCT
    return is_large or row["saving_note"] is not None


def described(row: Cells) -> str:
    """Name a cause and its layers."""
    if row["cause"] == BOUNDARY:
        return "converting the model's inputs and outputs"
    first, *others = row["_modules"] or [TOP_LEVEL]
    if others:
        return f"{row['op']}, in {layer(first)} and {counted(len(others), 'other layer')},"
    return str(row["op"]) if first == TOP_LEVEL else f"{row['op']} in {layer(first)}"


def _is_timed(row: Cells) -> bool:
    return median_of(row)["amount"] is not None


def _is_slow(row: Cells) -> bool:
    return bool((row["typical_share_pct"] or 0) >= NOTABLE_PCT)


def _only_moves(row: Cells) -> bool:
    return row["cause"] == BOUNDARY or is_copy(row["op"] or "") or is_recast(row["op"] or "")


def _nothing_delegated(overview: Overview, causes: list[Cells]) -> Finding:
    operators = sum(row["fallbacks"] for row in causes)
    custom = operators - sum(row["_ordinary"] for row in causes)
    words = f"Nothing is delegated: the CPU runs {counted(operators, 'operator')}"
    words += f", {custom:,} of them with custom kernels." if custom else "."
    first = next(iter(ranked_causes(overview)), None)
    more = details("fallbacks", overview.name)
    finding = Finding("nothing_delegated", words, amount=operators, unit="operators", details=more)
    if first is None:  # Every kernel was chosen.
        return finding._replace(stake=Stake.FACT)
    if first["cause"] != NOT_LOWERED:
        example = described(first).rstrip(",")
        words += f" The partitioner refused them, such as {example}.{_reason(overview, first)}"
    return finding._replace(finding=words, fix=first["fix"], share_pct=100)


def _about(overview: Overview, row: Cells, total: int) -> Finding:
    words = (
        f"{_what_it_causes(overview, row, total)} {_cost(overview, row)}{_reason(overview, row)}"
    )
    figure = median_of(row)
    if not _is_timed(row):
        figure = {"amount": row["_ordinary"], "unit": "operators"}
    is_folded = any(overview.folding.instances(module) > 1 for module in row["_modules"])
    options = ["--by", "cause", *phase_options(row), *["--fold"] * is_folded]
    is_of_a_layer = row["cause"] not in (BOUNDARY, NOT_LOWERED)
    finding = Finding(
        "fallback",
        words,
        row["method"],
        row["module"] if is_of_a_layer else None,
        row["source"],
        **figure,
        details=details("fallbacks", overview.name, *options),
        phase=row.get("phase"),
        share_pct=row["typical_share_pct"],
        operators=(base_name(row["op"] or ""),),
    )
    if not is_notable(row):
        return finding._replace(stake=Stake.FACT)
    share = row["typical_share_pct" if _is_slow(row) else "max_saving_pct"]
    return finding._replace(fix=row["fix"], share_pct=share, explains=row["_modules"][1:])


def _what_it_causes(overview: Overview, row: Cells, total: int) -> str:
    library, own = kernel_libraries(overview).get(row["method"]), row["_ordinary"]
    target = f"from {library}'s optimised kernels to the portable ones" if library else "to the CPU"
    if row["cause"] == NOT_LOWERED:
        return f"Nothing in {row['method']} is delegated: the CPU runs {counted(own, 'operator')}."
    subject = described(row)
    if row["cause"] == BOUNDARY:
        subject = subject.capitalize()
    if total == 1 and row["cause"] != BOUNDARY:
        words = f"The only operator that falls back {target} is {subject.rstrip(',')}"
    else:
        part = f"{own:,} of the {total:,} fallbacks"
        if own == total:
            part = {1: "the only fallback", 2: "both fallbacks"}.get(own, f"all {own:,} fallbacks")
        words = f"{subject} causes {part} {target}"
    if not row["_gaps"]:
        return f"{words}."
    places = f" in {row['_gaps']:,} places" * (row["_gaps"] > 1)
    return f"{words}, and {'it ' * (total == 1)}splits the delegate{places}."


def _cost(overview: Overview, row: Cells) -> str:
    if not _is_timed(row):
        return "No run shows what that costs."
    methods = rows_in(overview.latency("method"))
    where = f"In {timed_label(row)}, " * (len(methods) > 1)
    time, bound = time_of(overview, row), whole_percent(row["max_saving_pct"] or 0)
    if row["saving_note"]:
        words = f"that takes {time}, {row['saving_note']}"
    elif is_notable(row) and not _is_slow(row):
        words = f"that may cost up to {bound}, mostly in the delegates: on the CPU, it takes {time}"
    elif bound != whole_percent(row["typical_share_pct"] or 0):
        words = f"that takes {time}; with what it costs the delegates, a fix saves at most {bound}"
    else:
        words = f"that takes {time}"
    return sentence(where + words)


def _reason(overview: Overview, row: Cells) -> str:
    if row["cause"] in (BOUNDARY, NOT_LOWERED, CUSTOM):
        return ""
    if row["reason_basis"] == "inferred":
        return f" The likeliest reason, {row['reason']}."
    if row["reason"]:
        return f" The partitioner's reason: {row['reason'].rstrip('.')}."
    library = kernel_libraries(overview).get(row["method"])
    why = why_no_reason(overview.connection, overview.model_id, row["method"], library)
    return f" No reason is known for it: {why.summary}."


def write_backs(overview: Overview) -> Iterator[Finding]:
    """Report the copies that write mutated buffers back, if they take much of a method."""
    c = s.summary.c
    runs = sa.select(s.run.c.id).where(s.run.c.model_id == overview.model_id)
    is_timed = sa.exists().where(
        c.run_id.in_(runs), c.grouped_by == "op_type", c.name == WRITE_BACK
    )
    if not overview.connection.scalar(sa.select(is_timed)):
        return
    for whole in slowest_methods(overview)[:1]:
        copies = (
            row for row in rows_by(overview, "op_type", whole) if row["op_type"] == WRITE_BACK
        )
        row = next(copies, None)
        if row is None or (row["typical_share_pct"] or 0) < NOTABLE_PCT:
            return
        words = (
            f"After each call of {timed_label(row)}, the buffers that it changed are copied back "
            f"whole, which takes {time_of(overview, row)}."
        )
        yield Finding(
            "write_back",
            words,
            row["method"],
            **median_of(row),
            details=details("latency", overview.name, "--by", "op_type", *phase_options(row)),
            phase=row.get("phase"),
            fix=(
                "Export with `ExecutorchBackendConfig(run_reinplace_pass=True)`, which updates "
                "them in place where the change is an `index_put`."
            ),
            share_pct=row["typical_share_pct"],
        )
