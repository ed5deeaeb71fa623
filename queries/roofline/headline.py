"""Sum up the roofline in sentences, and say what its figures leave out."""

from collections.abc import Iterator, Sequence

from etdb.notes import note, warn
from etdb.queries.roofline import ANY_PRECISION
from etdb.queries.roofline.layers import LayerWork
from etdb.queries.roofline.roofs import ARITHMETIC, GIGA_PER_S, MEMORY, Roofs
from etdb.store.labels import layer_name
from etdb.store.names import listed
from etdb.store.rows import grouped
from etdb.store.schema.work import ONE_PASS, UPPER_BOUND
from etdb.text.arguments import option
from etdb.text.numbers import quantity, whole_percent
from etdb.text.words import joined
from etdb.timing.phases import method_label

#: A kernel below this part of its roof is held back by something else.
FAR_BELOW = 0.2
_NEITHER = "neither"
_KERNELS = {
    ARITHMETIC: "bound by arithmetic",
    MEMORY: "bound by memory",
    _NEITHER: f"that reach under {FAR_BELOW:.0%} of their roof",
}
#: A method is said to be bound by what holds for this share of its time; a lesser share is named.
_MOST_PCT, _NOTABLE_PCT = 50, 5
#: The operators' medians stand for their method's if they add up to this share of it.
_STEADY_PCT = 80
_MAX_METHODS = 4
#: A rate this many times the user's peak is more than a timer's error.
_ABOVE_PEAK = 1.2


def scaled(amount: float, unit: str) -> str:
    """Format FLOPs or bytes for a sentence: `3.63 GFLOP`."""
    for prefix, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if amount >= 0.9995 * scale:
            return quantity(amount / scale, prefix + unit)
    return quantity(amount, unit)


def rate_in_words(rate: float, figure: str, unit: str) -> str:
    """Format FLOPs or bytes in one ms or one cycle."""
    if unit == "cycles":
        return quantity(rate, "FLOPs a cycle" if figure == "flops" else "bytes a cycle")
    return quantity(rate / GIGA_PER_S, "GFLOP/s" if figure == "flops" else "GB/s")


def describe(
    wholes: Sequence[LayerWork],
    kernels: Sequence[LayerWork],
    layers: Sequence[LayerWork],
    roofs: Roofs,
) -> Iterator[str]:
    """Yield the sentences about each method, the first of which is the headline, and the roofs."""
    for whole in wholes[:_MAX_METHODS]:
        own = [
            each for each in kernels if each.method == whole.method and each.phase == whole.phase
        ]
        rows = [
            each for each in layers if each.method == whole.method and each.phase == whole.phase
        ]
        yield from _verdict(whole, own, roofs)
        yield _work(whole, rows, roofs)
    if not wholes:
        yield "No method with a graph ran in that phase."
    is_sized = any(whole.time and whole.basis != UPPER_BOUND for whole in wholes)
    is_rated = any(kernel.unit == "ms" and kernel.rate("bytes") for kernel in kernels)
    yield from _roofs(roofs, would_peaks_help=is_sized and is_rated)


def _verdict(whole: LayerWork, kernels: Sequence[LayerWork], roofs: Roofs) -> Iterator[str]:
    shares: dict[str, float] = dict.fromkeys(_KERNELS, 0)
    slow: list[LayerWork] = []
    for kernel in kernels:
        if kernel.share_pct and not kernel.mismatch and (limit := roofs.limit(kernel)):
            is_slow = (limit.reached_by(kernel) or 1) < FAR_BELOW
            shares[_NEITHER if is_slow else limit.bound] += kernel.share_pct
            slow += [kernel] * is_slow
    ranked = sorted(((share, kind) for kind, share in shares.items()), reverse=True)
    parts = [
        f"{whole_percent(share)}{' of its time is' * (not n)} in kernels {_KERNELS[kind]}"
        + (f" (above all {_costliest(slow)})" if kind == _NEITHER else "")
        for n, (share, kind) in enumerate(ranked)
        if share >= _NOTABLE_PCT
    ]
    subject, (share, kind) = method_label(whole.method, whole.phase), ranked[0]
    if kernels and kernels[0].calls == 1:
        subject += ", in one cold call,"
    if share >= _MOST_PCT:
        verdict = "runs far below its roofs" if kind == _NEITHER else f"is {_KERNELS[kind]}"
    else:
        is_judged = sum(share for share, _ in ranked) >= _MOST_PCT
        verdict = "has no single limit" if is_judged else "cannot be judged as a whole"
    caveat = ""
    if whole.parts_pct is not None and whole.parts_pct < _STEADY_PCT:
        caveat = (
            f" That is of the operators' medians, which add up to only "
            f"{whole_percent(whole.parts_pct)} of the call's, as they do on a busy machine."
        )
    if parts:
        yield f"{subject} {verdict}: {joined(parts)}.{caveat}"


def _costliest(kernels: Sequence[LayerWork]) -> str:
    """Name the op that takes the most time, and its layer if one holds most of that."""

    def time(own: Sequence[LayerWork]) -> float:
        return sum(kernel.share_pct or 0 for kernel in own)

    by_op = grouped((kernel.main_operator.op, kernel) for kernel in kernels)
    op = max(by_op, key=lambda op: time(by_op[op]))
    by_module = grouped((kernel.main_operator.module, kernel) for kernel in by_op[op])
    most = (module for module, own in by_module.items() if time(own) > time(by_op[op]) / 2)
    return " in ".join([op, *map(layer_name, most)])


def _work(whole: LayerWork, rows: Sequence[LayerWork], roofs: Roofs) -> str:
    flops, moved = whole.flops or 0, whole.bytes or 0
    is_partial = bool(whole.unknown)
    limit = {UPPER_BOUND: "at most ", ONE_PASS: "about "}.get(whole.basis, "")
    limit = "a known " if is_partial else limit
    subject = method_label(whole.method, whole.phase)
    words = f"{subject} does {limit}{scaled(flops, 'FLOP')} and moves {limit}{scaled(moved, 'B')}"
    if sizes := next((each.sizes for each in whole.operators if each.sizes), None):
        words += f" in its median call ({sizes})"
    rates = [
        rate_in_words(rate, figure, whole.unit)
        for figure in ("flops", "bytes")[: 1 if whole.has_estimates else 2]
        if (rate := whole.rate(figure))
    ]
    if rates and whole.time:
        estimated = "an estimated " * whole.has_estimates
        return f"{words}, in {estimated}{quantity(whole.time, whole.unit)}: {joined(rates)}."
    if whole.time is None and (least := roofs.limit(whole)):
        return (
            f"{words}. At the given peaks it is {_KERNELS[least.bound]}, and takes "
            f"{quantity(least.least_time, 'ms')} or more."
        )
    if flops and len(rows) > 1:
        most = max(rows, key=lambda row: row.flops or 0)
        share = whole_percent(100 * (most.flops or 0) / flops)
        words += f"; {layer_name(most.name)} has the most FLOPs ({share})"
    return f"{words}."


def _roofs(roofs: Roofs, would_peaks_help: bool) -> Iterator[str]:
    peaks = roofs.peaks
    given = [
        rate_in_words(rate, "flops", "ms") + f" in {precision}" * (precision != ANY_PRECISION)
        for precision, rate in peaks.flops.items()
    ]
    given += [rate_in_words(peaks.bytes, "bytes", "ms")] if peaks.bytes else []
    seen = [
        f"{rate_in_words(rate, 'flops', unit)} in {precision}" + f" on {where}" * bool(where)
        for (unit, where, precision), rate in roofs.flops.items()
        if unit != "ms" or not peaks.flops.keys() & {precision, ANY_PRECISION}
    ]
    seen += [
        rate_in_words(rate, "bytes", unit) + f" on {where}" * bool(where)
        for (unit, where), rate in roofs.bytes.items()
        if unit != "ms" or not peaks.bytes
    ]
    if given:
        yield f"The given peaks are {joined(given)}."
    if would_peaks_help and not given and not seen:
        yield (
            "Too little of the time has a measured rate to judge the layers by; give the device's "
            f"peaks with `{option('peak_gflops')}` and `{option('peak_gb_per_s')}`."
        )
    if seen:
        yield f"The roofs are this run's best rates, which the device may exceed: {joined(seen)}."


def explain(layers: Sequence[LayerWork], roofs: Roofs) -> None:
    """Warn of the figures that are incomplete or are bounds, and of peaks that do not apply."""
    if unknown := sorted({each.op for layer in layers for each in layer.unknown}):
        warn(
            f"the work of {listed(unknown)} is unknown, as no rule counts it or a size has no "
            "upper bound; the rows that hold it give only what is known, and no rate"
        )
    bases = {each.basis for layer in layers for each in layer.operators}
    if UPPER_BOUND in bases:
        warn(
            "some sizes vary, so the rows whose basis is `upper bound` are counted at the largest, "
            "and have no rate; a run gives its sizes if `etdb run` recorded it, if it logged "
            "values, or if it is an LLM's with phases"
        )
    if ONE_PASS in bases:
        warn("operators in a branch or a loop are counted once, however often they ran")
    has_peaks = roofs.peaks.flops or roofs.peaks.bytes
    if has_peaks and any(layer.unit == "cycles" for layer in layers):
        warn(
            "the peaks do not apply to times in cycles; load the dump again with "
            f"`{option('clock_hz')}`"
        )
    elif has_peaks:
        above = [layer.name for layer in layers if (roofs.reached(layer) or 0) > _ABOVE_PEAK]
        if above:
            note(f"{listed(above)} ran above the roof: a peak is too low, or a cache held the data")
