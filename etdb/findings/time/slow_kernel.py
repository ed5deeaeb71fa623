"""The finding about a convolution or matrix product that runs far below the rate of its peers."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from etdb.findings.delegation.causes import causes_by_fix
from etdb.findings.delegation.fallbacks import NOTABLE_PCT
from etdb.findings.finding import Finding, Stake, details, layer, phase_options, timed_label
from etdb.findings.time import FEWEST_ITERATIONS, slowest_line, slowest_methods
from etdb.output.cells import Cells, time_unit
from etdb.overview import Overview
from etdb.queries.roofline.headline import rate_in_words
from etdb.queries.roofline.roofs import is_intense
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.schema.work import FIXED, FROM_RUN
from etdb.store.views import view
from etdb.text.numbers import counted, number, quantity, whole_percent
from etdb.timing.conditions import run_is_slowed
from etdb.values.literals import parse_shape
from etdb.values.operator_kinds import CUSTOM

#: A kernel is slow if even its 10th percentile is this many times what its peers would take,
_RATIO = 8
#: or this many, if none of them computes in its precision.
_RATIO_ACROSS_PRECISIONS = 30
#: A shorter kernel is mostly the cost of its call, and a shorter peer its timer's rounding.
_LEAST_MS, _LEAST_PEER_MS = 0.05, 0.005
#: Optimised kernels work on about this many channels at once, and waste what a layer lacks.
_TILE = 16
_MAX_FINDINGS = 3
_RIGHT_OPERANDS = ("weight", "mat2", "batch2")


class _Suspect(NamedTuple):
    #: The kernels of one op in one layer, in all its instances.
    kernels: list[Row]
    module: str
    peers: list[Row]
    #: The peers' usual FLOPs in one unit of time, and the kernels' time at the peers' rates.
    peer_rate: float
    expected: float

    @property
    def time(self) -> float:
        return float(sum(kernel.p50 for kernel in self.kernels))

    @property
    def flops(self) -> int:
        return sum(kernel.flops for kernel in self.kernels)


def slow_kernel(overview: Overview) -> Iterator[Finding]:
    """Report the layers that lose the most time against the optimised kernels of their method."""
    found: dict[tuple[str, str], Finding] = {}
    for whole in slowest_methods(overview):
        kernels = _kernels(overview, whole)
        for suspect in _suspects(overview, kernels, whole):
            if finding := _describe(overview, suspect, whole):
                found.setdefault((whole["method"], suspect.module), finding)
    yield from sorted(found.values(), key=lambda each: -(each.share_pct or 0))[:_MAX_FINDINGS]


def _kernels(overview: Overview, whole: Cells) -> list[Row]:
    """Return the operators whose sizes are known, and whose times were measured."""
    _, run = names.find(overview.connection, overview.name)
    if run is None or run_is_slowed(overview.connection, run):
        return []
    c, unit = view("roofline").c, time_unit(whole, "p50")
    p10, p50 = c[f"p10_{unit}"].label("p10"), c[f"p50_{unit}"].label("p50")
    query = (
        sa.select(c.operator_id, c.op, c.module, c.backend, c.precision, c.flops, c.bytes, p10, p50)
        .add_columns(s.operator.c.op_kind)
        .join(s.operator, s.operator.c.id == c.operator_id)
        .where(c.run_id == run.id, c.method == whole["method"], c.phase == whole.get("phase"))
        .where(c.basis.in_((FIXED, FROM_RUN)), ~c.has_estimates, c.flops.is_not(None))
        .where(c.backend.is_not(None), c.bytes > 0, p50 > _LEAST_PEER_MS * (unit == "ms"))
    )
    return quick_rows(overview.connection, query.order_by(c.operator_id))


def _suspects(overview: Overview, kernels: Sequence[Row], whole: Cells) -> Iterator[_Suspect]:
    unit = time_unit(whole, "p50")
    least = max(NOTABLE_PCT / 100 * whole[f"p50_{unit}"], _LEAST_MS * (unit == "ms"))
    layers = grouped(
        ((overview.folding.fold(each.module), each.op, each.backend, each.precision), each)
        for each in kernels
        if each.flops and each.op_kind != CUSTOM
    )
    for (module, _, backend, precision), own in layers.items():
        if sum(each.p50 for each in own) < least:
            continue
        if backend == "CPU":
            pool = [each for each in kernels if each.backend != "CPU" or each.op_kind == CUSTOM]
        elif whole["count"] >= FEWEST_ITERATIONS:  # A delegate's first calls may set things up.
            pool = [each for each in kernels if each.backend == backend]
        else:
            continue
        ids = {each.operator_id for each in own}
        pool = [each for each in pool if each.operator_id not in ids]
        products = [each for each in pool if each.flops]
        alike = [each for each in products if each.precision == precision]
        if not products:
            continue
        peers, ratio = (alike, _RATIO) if alike else (products, _RATIO_ACROSS_PRECISIONS)
        flop_rate, byte_rate = _usual_rate(peers, "flops"), _usual_rate(pool, "bytes")
        times = {each: max(each.flops / flop_rate, each.bytes / byte_rate) for each in own}
        slow = [each for each in own if each.p10 >= ratio * times[each]]
        if backend != "CPU":
            slow = [each for each in slow if not _is_slow_by_shape(overview.connection, each)]
        if slow:
            name = module if len({each.module for each in slow}) > 1 else slow[0].module
            yield _Suspect(slow, name, peers, flop_rate, sum(times[each] for each in slow))


def _usual_rate(kernels: Sequence[Row], figure: str) -> float:
    """Return the median rate of FLOPs or bytes, weighted by them, in the kernels that they limit.

    If one of the other kernels is faster still, return its rate, since the device can reach that.
    """
    sides = grouped(
        (is_intense(k.flops, k.bytes), (getattr(k, figure) / k.p50, float(getattr(k, figure))))
        for k in kernels
    )
    limited, others = sorted(sides[figure == "flops"]), sides[figure != "flops"]
    done = np.cumsum([work for _, work in limited])
    median = [limited[int(np.searchsorted(done, done[-1] / 2))]] if limited else []
    return float(max(rate for rate, _ in (*median, *others)))


def _describe(overview: Overview, suspect: _Suspect, whole: Cells) -> Finding | None:
    first, unit = suspect.kernels[0], time_unit(whole, "p50")
    is_delegated = first.backend != "CPU"
    saving = suspect.time - suspect.expected
    share = 100 * saving / whole[f"p50_{unit}"]
    if share < NOTABLE_PCT:
        return None
    fix = None if is_delegated else _how_to_delegate(overview, first)
    own, usual = (
        rate_in_words(rate, "flops", unit)
        for rate in (suspect.flops / suspect.time, suspect.peer_rate)
    )
    [peer, *others] = dict.fromkeys(each.module for each in suspect.peers)
    peers = (
        f"{counted(len(others) + 1, 'other layer')} reach" if others else f"{layer(peer)} reaches"
    )
    where = f"in {first.backend}" if is_delegated else "outside any delegate"
    words = (
        f"In {timed_label(whole)}, {first.op} in {layer(suspect.module)} runs at {own} {where}, "
        f"where {peers} {usual}; a kernel as good would save an estimated "
        f"{quantity(saving, unit)}, {whole_percent(share)} of the time."
    )
    ratio = number(suspect.time / suspect.expected, 2)
    return Finding(
        "slow_kernel",
        words,
        whole["method"],
        suspect.module,
        slowest_line(overview, whole, suspect.module),
        amount=saving,
        unit=unit,
        details=details("roofline", overview.name, "--by", "operator", *phase_options(whole)),
        phase=whole.get("phase"),
        fix=fix,
        share_pct=share,
        stake=Stake.COST if fix else Stake.FACT,
        summary=None if fix else f"{layer(suspect.module)} {ratio} times as slow as its peers",
    )


def _how_to_delegate(overview: Overview, kernel: Row) -> str:
    """Return the fix for the cause of its fallback."""
    paths = {kernel.module, overview.folding.fold(kernel.module)}
    causes = (row for row in causes_by_fix(overview) if paths & set(row["_modules"]))
    fixes = (row["fix"] for row in sorted(causes, key=lambda row: row["op"] != kernel.op))
    return next(filter(None, fixes), "Have it delegated; `etdb fallbacks` says why it is not.")


def _is_slow_by_shape(connection: sa.Connection, kernel: Row) -> bool:
    """Return whether no kernel could be expected to run it at the rate of a wide, dense layer."""
    e = s.edge.c
    query = sa.select(e.argument, s.value.c.shape, s.operator_text.c.arguments)
    query = query.select_from(s.edge.join(s.value))
    query = query.join(s.operator, s.operator.c.id == e.operator_id).join(s.operator_text)
    query = query.where(e.operator_id == kernel.operator_id, e.argument.in_(_RIGHT_OPERANDS))
    if (right := connection.execute(query).first()) is None:
        return True
    arguments, shape = json.loads(right.arguments), parse_shape(right.shape) or ()
    if arguments.get("transposed") or arguments.get("groups", 1) != 1:
        return True
    sides = shape[:2] if right.argument == "weight" else shape[-2:]
    return not all(isinstance(size, int) and size >= _TILE for size in sides)
