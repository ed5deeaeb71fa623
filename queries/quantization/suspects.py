"""Judge from scales and stored integers which quantizers are likely to do harm.

An outlier stretches a quantizer's range, which leaves few levels for all the other values. A
weight's integers show that directly. For an activation, the only sign is a range far wider than
those of its peers, or a wide one that lies nearly all on one side of zero.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median

import sqlalchemy as sa

from etdb.errors import InputError, NoDataError
from etdb.notes import warn
from etdb.queries.quantization.levels import BULK_PCT, levels_used
from etdb.store.labels import TOP_LEVEL, layer_name
from etdb.store.rows import Row, grouped
from etdb.text.numbers import counted, number

#: A relative error below this, an SQNR above 30 dB, is what sound 8-bit models have.
SMALL_ERROR = 0.03
#: A range is out of line from this many times its peers' median...
RANGE_RATIO = 12
#: ...if that median spans at most this many of its levels, which is seldom so with 16 bits.
_LEVELS_LEFT = 32
#: A weight is out of line if its bulk lies on this many levels or fewer...
FEW_LEVELS = 4
#: ...and that of the model's typical weight on this many times more. A pruned model's do not.
_LEVELS_RATIO = 4
#: The fewest same layers of other blocks that make a peer group.
_MIN_SIBLINGS = 3
#: A layer that is wide in every block is out of line from this many times its neighbours' range.
_EVERY_BLOCK_RATIO = 30
#: A linear layer's results lie on both sides of zero. So a range with this many times more on one
#: side has outliers there, if it is also this many times its neighbours'.
_LOPSIDED_RATIO, _LOPSIDED_RANGE_RATIO = 20, 4
_LINEAR = re.compile(r"aten\.(linear|addmm|mm|conv\w*)\.")
#: How many ranges before a quantizer, and how many after it, are its neighbours.
_NEIGHBOURS = 4
#: The numbers of layers.3.mlp and layer2.1.conv1, but not that of conv1.
_BLOCK_NUMBER = r"\d+(?=\.)|(?<![^.])\d+$"


@dataclass
class Suspicion:
    #: A row of the view `quantization`.
    quantizer: Row
    range_ratio: float | None = None
    levels_used: int | None = None
    #: For sorting. It is 1 where a rule's threshold is.
    score: float = 0
    #: What is out of line, in words; None if nothing is.
    reason: str | None = None

    @property
    def subject(self) -> str:
        return subject(self.quantizer.kind, self.quantizer.name, self.quantizer.module)


def subject(kind: str, name: str, module: str) -> str:
    """Name a quantizer in a sentence."""
    if module == TOP_LEVEL or name.startswith(f"{module}."):
        return f"the {kind} {name}"
    return f"the {kind} {name} of {layer_name(module)}"


def rank(connection: sa.Connection, methods: Sequence[Sequence[Row]]) -> list[Suspicion]:
    """Judge each method's quantizers, given in graph order. Return the most suspicious first."""
    judged = [[Suspicion(row) for row in rows] for rows in methods]
    for own in judged:
        _judge_levels(connection, [each for each in own if each.quantizer.role == "weight"])
        for role in ("result", "weight"):
            _judge_ranges([e for e in own if e.quantizer.role == role and _width(e.quantizer)])
        _judge_sides([e for e in own if e.quantizer.role == "result" and _width(e.quantizer)])
    in_order = [each for own in judged for each in own]
    ranked = sorted(in_order, key=lambda each: (not each.reason, -each.score))
    # An outlier widens the ranges after it too, so the earliest of the worst is the likely source.
    worst = (each for each in in_order if each.reason and each.score >= ranked[0].score / 2)
    source = next(worst, None)
    return sorted(ranked, key=lambda each: each is not source)


def _judge_levels(connection: sa.Connection, weights: Sequence[Suspicion]) -> None:
    failures = []
    for each in weights:
        try:
            each.levels_used = levels_used(connection, each.quantizer)
        except (InputError, NoDataError) as error:
            failures.append(error)
    if failures:
        warn(f"{counted(len(failures), 'weight')} could not be checked for outliers: {failures[0]}")
    alike = grouped((e.quantizer.dtype, e.levels_used) for e in weights if e.levels_used)
    for each in weights:
        used, row = each.levels_used, each.quantizer
        if not used:
            continue
        # A weight with too few others to compare is held against a sound one's share of levels.
        peers = alike[row.dtype]
        typical = median(peers) if len(peers) > 2 else row.levels / 4
        each.score = min(FEW_LEVELS / used, typical / used / _LEVELS_RATIO)
        if each.score >= 1:
            each.reason = (
                f"{BULK_PCT}% of its values lie on {used} of its {counted(row.levels, 'level')}"
            )


def _judge_ranges(members: Sequence[Suspicion]) -> None:
    for each, (typical, peers) in zip(members, _peer_ranges(members), strict=True):
        if not typical:
            continue
        row = each.quantizer
        each.range_ratio = _width(row) / typical
        # A weight's integers say more, and a wide channel with a scale of its own harms no other.
        if each.levels_used or row.granularity != "tensor":
            continue
        each.score = min(each.range_ratio / RANGE_RATIO, _LEVELS_LEFT * row.scale / typical)
        if each.score >= 1:
            each.reason = f"its range is {number(each.range_ratio, 2)} times that of {peers}"


def _judge_sides(activations: Sequence[Suspicion]) -> None:
    """Find the outliers that a transformer has in every block, which its peers would hide."""
    rows = [each.quantizer for each in activations]
    for each, row, nearby in zip(activations, rows, _neighbour_ranges(rows), strict=True):
        if each.reason or not nearby or not _LINEAR.match(row.op or "") or row.range_min is None:
            continue
        short, long = sorted((-row.range_min, row.range_max))
        is_wide = _width(row) >= _LOPSIDED_RANGE_RATIO * nearby
        # After a fused ReLU, the short side is empty.
        if (
            is_wide
            and 0 < _LOPSIDED_RATIO * short <= long
            and 2 * short <= _LEVELS_LEFT * row.scale
        ):
            each.range_ratio, each.score = _width(row) / nearby, 1
            each.reason = (
                f"its range, {number(row.range_min, 3)} to {number(row.range_max, 3)}, is lopsided "
                f"and {number(each.range_ratio, 2)} times that of the layers around it"
            )


def _peer_ranges(members: Sequence[Suspicion]) -> Iterator[tuple[float, str]]:
    """Yield the median range of each one's peers, or 0 if it has none, and who they are.

    Some layers of a transformer are wide in every block, so the peers are the same layer in the
    other blocks. If there are none, or they are all out of line, the peers are its neighbours.
    """
    rows = [each.quantizer for each in members]
    widths, nearby = [_width(row) for row in rows], _neighbour_ranges(rows)
    layers = [(re.sub(_BLOCK_NUMBER, "*", r.module), r.op) for r in rows]
    alike = grouped((layer, index) for index, layer in enumerate(layers))
    for index, row in enumerate(rows):
        siblings = [other for other in alike[layers[index]] if rows[other].module != row.module]
        typical = median(widths[other] for other in siblings) if siblings else 0
        is_group = len({rows[other].module for other in siblings}) >= _MIN_SIBLINGS
        if is_group and typical < _EVERY_BLOCK_RATIO * median(nearby[other] for other in siblings):
            yield typical, "the same layer in the other blocks"
        else:
            yield nearby[index], "the layers around it"


def _neighbour_ranges(rows: Sequence[Row]) -> list[float]:
    """Return the median range around each. Those in a row that share a scale count once."""
    runs = [(width, len(list(own))) for width, own in groupby(map(_width, rows))]
    medians: list[float] = []
    for index, (_, count) in enumerate(runs):
        around = [*runs[max(0, index - _NEIGHBOURS) : index], *runs[index + 1 :][:_NEIGHBOURS]]
        medians += [median(width for width, _ in around) if len(around) > 1 else 0] * count
    return medians


def _width(row: Row) -> float:
    """Return the width of a quantizer's range, or 0 if that is not fixed."""
    return float(row.scale * (row.levels - 1)) if row.scale and row.levels else 0
