"""The finding about one instance of a repeated layer that is slower than the others."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from statistics import median
from typing import NamedTuple

import sqlalchemy as sa

from etdb.findings.finding import (
    Finding,
    Stake,
    details,
    layer,
    phase_options,
    rows_in,
    timed_label,
    timed_with,
)
from etdb.findings.time import FEWEST_ITERATIONS, rows_by, slowest_line, slowest_methods
from etdb.findings.time.rows import has_slow_instance, own_times
from etdb.output.cells import Cells, time_unit
from etdb.overview import Overview
from etdb.store import schema as s
from etdb.store.labels import MODULE, shared_label
from etdb.store.rows import grouped
from etdb.text.numbers import number, quantity, whole_percent
from etdb.values.stages import stage_order

#: An instance stands out if both its median and its 10th percentile are this many times its
#: siblings'. Noise only adds time, so it seldom moves the lower one.
_RATIO = 1.5
#: Its extra time is at least this share of the method's, and more than a timer's rounding.
_LEAST_PCT, _LEAST_MS = 1, 0.01
_FEWEST_INSTANCES = 3


class _Outlier(NamedTuple):
    row: Cells
    #: The instances that do the same work and do not stand out, and the median of their medians.
    siblings: list[Cells]
    usual: float
    extra: float


def slow_instance(overview: Overview) -> Iterator[Finding]:
    """Report the instance that loses the most time against siblings that do the same work."""
    for whole in slowest_methods(overview) if overview.folding else ():
        if whole["count"] >= FEWEST_ITERATIONS and (found := _outliers(overview, whole)):
            yield _describe(overview, whole, found)
            return


def _outliers(overview: Overview, whole: Cells) -> list[_Outlier]:
    unit = time_unit(whole, "p50")
    middle, low = f"p50_{unit}", f"p10_{unit}"
    least = max(_LEAST_PCT / 100 * whole[middle], _LEAST_MS * (unit == "ms"))
    if not has_slow_instance(overview, whole, least):
        return []
    rows = timed_with(rows_in(own_times(overview, "module")), whole)
    rows = [row for row in rows if row["_kind"] == MODULE and not row["_has_estimates"]]
    work = _work_of_modules(overview, whole["method"])
    alike = grouped(
        ((overview.folding.fold(row["module"]), work[row["module"]]), row)
        for row in rows
        if row["module"] in work
    )
    found = []
    for group in alike.values():
        if len(group) < _FEWEST_INSTANCES or any(row.get(middle) is None for row in group):
            continue
        usual = {name: median(row[name] for row in group) for name in (middle, low)}
        slow = [row for row in group if all(0 < _RATIO * usual[n] <= row[n] for n in usual)]
        siblings = [row for row in group if row not in slow]
        typical = median(row[middle] for row in siblings)
        found += [_Outlier(row, siblings, typical, row[middle] - typical) for row in slow]
    return sorted((each for each in found if each.extra >= least), key=lambda each: -each.extra)


def _work_of_modules(overview: Overview, method: str) -> dict[str, Hashable]:
    """Describe each module's own operators by their types and the shapes that they read.

    They come from the earliest graph, without conversions, so that an instance that was not
    quantized or delegated like the others still counts as doing the same work.
    """
    stages = sa.select(s.stage.c.id, s.stage.c.name).join(s.method)
    stages = stages.where(s.method.c.model_id == overview.model_id, s.method.c.name == method)
    known = overview.connection.execute(stages).all()
    if not known:
        return {}
    o = s.operator.c
    query = (
        sa.select(o.id, o.module, o.op, s.value.c.shape)
        .select_from(s.operator.join(s.edge).join(s.value, s.value.c.id == s.edge.c.value_id))
        .where(o.stage_id == min(known, key=lambda stage: stage_order(stage.name)).id)
        .where(o.quantizer_id.is_(None), s.value.c.shape.is_not(None))
    )
    work: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for _, module, op, shape in overview.connection.execute(query):
        work[module][op, shape] += 1
    return {module: frozenset(counts.items()) for module, counts in work.items()}


def _describe(overview: Overview, whole: Cells, found: list[_Outlier]) -> Finding:
    row, siblings, usual, extra = found[0]
    module, unit = row["module"], time_unit(whole, "p50")
    ratio, share = number((usual + extra) / usual, 2), 100 * extra / whole[f"p50_{unit}"]
    words = (
        f"In {timed_label(row)}, {layer(module)} takes {ratio} times "
        f"as long as the {len(siblings):,} other instances of {overview.folding.fold(module)} that "
        f"do the same work: a median of {quantity(usual + extra, unit)} against "
        f"{quantity(usual, unit)}. The difference is {whole_percent(share)} of the time."
    )
    difference, fix = _difference(overview, row, siblings)
    words += difference
    if others := [each.row["module"] for each in found[1:]]:
        words += f" Also slower than their siblings: {shared_label(others)}."
    more = details("latency", overview.name, "--by", "module", *phase_options(row))
    where = row["method"], module, slowest_line(overview, row, module)
    return Finding(
        "slow_instance",
        words,
        *where,
        amount=extra,
        unit=unit,
        details=more,
        phase=row.get("phase"),
        fix=fix,
        share_pct=share,
        stake=Stake.COST if fix else Stake.FACT,
        summary=None if fix else f"{layer(module)} {ratio} times as slow as its siblings",
    )


def _difference(overview: Overview, row: Cells, siblings: list[Cells]) -> tuple[str, str | None]:
    """Say how the instance is run differently, if its siblings all agree, and what to change."""
    operators = rows_by(overview, "operator", row)
    backends = grouped((each["module"], each["backend"]) for each in operators if each["backend"])

    def where(each: Cells) -> str:
        return " and ".join(sorted(set(backends.get(each["module"], ()))))

    if usual := _usual(lambda each: each["precision"], row, siblings):
        fix = (
            f"Give {row['module']} its siblings' quantization: look for a `set_module_name` or a "
            "`filter_fn` that treats it differently."
        )
        return f" It computes in {row['precision']}, and they in {usual}.", fix
    if usual := _usual(where, row, siblings):  # The finding on that fallback has the fix.
        return f" It runs on {where(row)}, and they on {usual}.", None
    return "", None


def _usual(describe: Callable[[Cells], str], row: Cells, siblings: list[Cells]) -> str | None:
    """Return what holds for all the siblings, if something else holds for the row."""
    own, theirs = describe(row), {describe(each) for each in siblings}
    return theirs.pop() if own and len(theirs) == 1 and own not in theirs else None
