"""Say in a headline, and a few lines under it, what the evaluation shows."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from etdb.notes import warn
from etdb.quantization.harm import Harm
from etdb.quantization.outputs import Errors
from etdb.quantization.rounding import TensorError, decibels
from etdb.quantization.simulator import Simulator
from etdb.queries.quantization.suspects import SMALL_ERROR
from etdb.store.folding import Folding
from etdb.store.rows import Row
from etdb.text.numbers import counted, number, whole_percent
from etdb.text.words import joined

_MOST_SUSPECTS = 3
#: Suspects must hold this share of the error together, and each lead the next layer by a factor.
_MIN_SHARE, _MIN_LEAD = 0.4, 2
#: Switching them off must remove this much of the share that was estimated.
_MIN_CONFIRMED = 2 / 3
#: A range is too narrow if this share of the values lies outside it, and that does some harm.
_NARROW_PCT, _NARROW_HARM = 1, 0.1
#: A channel is an outlier if its RMS is this many times the median channel's.
_OUTLIER_RATIO = 10
#: Below this many numbers in all the outputs, shares of a few percent are chance.
_FEW_NUMBERS = 100
_UNFOLDED = Folding({})


class RankingVerdict(NamedTuple):
    #: The headline, and the lines under it.
    lines: list[str]
    #: The ids of the quantizers of the layers that it names as the cause.
    causes: Collection[int] = ()


def of_outputs(simulator: Simulator, errors: Errors) -> list[str]:
    _warn_of_nan(errors)
    lines = [f"{_error_of(simulator, errors)}.{_left_out(simulator)}"]
    if any(each.output.scores for each in errors.outputs):
        lines.append(
            "An output is read as scores of classes if a linear layer, a final convolution or a "
            "softmax gives it. If it is something else, ignore top-1 and KL."
        )
    return lines


def of_ranking(
    simulator: Simulator, harm: Harm, sums: Mapping[int, TensorError], folding: Folding
) -> RankingVerdict:
    """Say where the error comes from. A layer is named only if an evaluation confirms it."""
    _warn_of_nan(harm.errors)
    error = _error_of(simulator, harm.errors)
    if not any(harm.shares.values()):
        return RankingVerdict([f"{error}.{_left_out(simulator)}"])
    how = "estimated from gradients" if harm.is_from_gradients else "measured one after another"
    basis = f"The shares of the squared error are {how}."
    if sum(each.element_count for each in harm.errors.outputs) < _FEW_NUMBERS:
        basis += " With so few numbers in the outputs they are rough: give more inputs."
    layers, blocks = (_shares_by_layer(simulator, harm, each) for each in (_UNFOLDED, folding))
    first, share = next(iter(layers.items()))
    largest = f"The largest share of the error is {_about(share)}, in {first}."
    if (block := next(iter(blocks))) not in layers:
        largest += f" Over all its instances, {block} has {_about(blocks[block])}."
    if harm.error < SMALL_ERROR:
        size = "" if simulator.unmeasured else ", which is small"
        return RankingVerdict([f"{error}{size}.{_left_out(simulator)}", largest, basis])
    is_narrow = _warn_of_narrow_ranges(simulator, harm, sums) >= _MIN_SHARE
    narrow = f"{error}. The calibration looks too narrow."
    if simulator.inputs.is_made_up:
        narrow = f"{error}. The calibrated ranges clip this data, so try real inputs."
    # One instance that stands out says more than its block does.
    if suspects := _suspects(layers):
        folding = _UNFOLDED
    else:
        layers, suspects = blocks, _suspects(blocks)
    if not suspects:
        spread = f"{error}. The error is spread, and no layer stands out."
        return RankingVerdict([narrow if is_narrow else spread, largest, basis])
    own = {
        id_: row for id_, row in simulator.quantizers.items() if _layer(row, folding) in suspects
    }
    off = simulator.with_shared_scales(own)
    remaining = simulator.errors(off).relative_error
    share, names = sum(layers[name] for name in suspects), joined(suspects)
    followers = ", and the later ones that share their scales" * (len(off) > len(own))
    without = (
        f"With the quantizers of {names} off{followers}, the measured error is {_share(remaining)}."
    )
    if 1 - (remaining / harm.error) ** 2 < _MIN_CONFIRMED * share:
        doubt = f"The estimate puts {_share(share)} of the error in {names}. {without}"
        unconfirmed = f"{error}. No layer is confirmed as the cause."
        return RankingVerdict([narrow if is_narrow else unconfirmed, doubt, basis])
    worst = sorted(own, key=lambda id_: -harm.shares[id_])[: len(suspects)]
    causes = [text for id_ in worst for text in _causes(own[id_], sums[id_])]
    headline = f"Quantization hurts most in {names}: {_about(share)} of the error"
    if simulator.inputs.is_made_up:
        headline += f" on {simulator.inputs.description}"
    if part := _ranked_part(simulator):
        headline += f" from {part}"
    return RankingVerdict([f"{headline}.", f"{error}. {without}", *causes, basis], own.keys())


def _shares_by_layer(simulator: Simulator, harm: Harm, folding: Folding) -> dict[str, float]:
    """Return each layer's share of the error, largest first."""
    layers: dict[str, float] = defaultdict(float)
    for id_, row in simulator.quantizers.items():
        layers[_layer(row, folding)] += harm.shares[id_]
    return dict(sorted(layers.items(), key=lambda item: -item[1]))


def _ranked_part(simulator: Simulator) -> str | None:
    """Say what the error comes from, if some quantizers are left out of it."""
    if not simulator.unmeasured:
        return None
    kinds = {row.kind for row in simulator.quantizers.values()}
    return "the activations alone" if kinds == {"activation"} else "the ranked tensors alone"


def _left_out(simulator: Simulator) -> str:
    """Return a sentence to follow an error that is only a part of the whole."""
    if not simulator.unmeasured:
        return ""
    count = counted(len(simulator.unmeasured), "quantized tensor")
    return f" The whole error is unknown, since this leaves out {count}."


def _warn_of_nan(errors: Errors) -> None:
    for each in errors.outputs:
        if each.nan_count:
            share = _share(each.nan_count / each.element_count)
            warn(
                f"even without quantization, {share} of the values of output {each.output.name} "
                "are NaN; the error leaves them out"
            )


def _error_of(simulator: Simulator, errors: Errors) -> str:
    error = errors.relative_error
    part = _ranked_part(simulator)
    cause = f"quantizing {part}" if part else "quantization"
    start = f"On {simulator.inputs.description}, {cause}"
    if not error:
        return f"{start} does not change the outputs"
    return f"{start} changes the outputs by {_share(error)} (SQNR {decibels(1, error**2):.1f} dB)"


def _share(fraction: float) -> str:
    return whole_percent(100 * fraction)


def _about(fraction: float) -> str:
    """Word an estimated share: `about 58%`, but `over 99%`."""
    text = _share(min(fraction, 0.999))
    return f"about {text}" if text[0].isdigit() else text


def _layer(quantizer: Row, folding: Folding) -> str:
    return folding.fold(quantizer.module or quantizer.name)


def _suspects(layers: Mapping[str, float]) -> list[str]:
    """Return the fewest layers that hold much of the error and stand well clear of the rest."""
    names, shares = zip(*layers.items(), ("", 0), strict=True)
    # Naming most of a small model's layers would single out nothing.
    for count in range(1, min(_MOST_SUSPECTS, max(1, len(layers) // 3)) + 1):
        if sum(shares[:count]) >= _MIN_SHARE and shares[count - 1] >= _MIN_LEAD * shares[count]:
            return list(names[:count])
    return []


def _tensor(quantizer: Row) -> str:
    if quantizer.kind == "weight" or quantizer.role == "cache":
        return str(quantizer.name)
    side = "input" if quantizer.role == "input" or quantizer.is_dynamic else "output"
    return f"the {side} of {quantizer.module}" if quantizer.module else str(quantizer.name)


def _causes(quantizer: Row, sums: TensorError) -> Iterator[str]:
    channel, ratio = sums.largest_channel()
    shares_scale = quantizer.granularity == "tensor" or quantizer.kind == "activation"
    if shares_scale and ratio >= _OUTLIER_RATIO:
        yield (
            f"Channel {channel} of {_tensor(quantizer)} is {number(ratio, 2)} times as large "
            "as the median one, and shares its scale with the others."
        )
    # A few clipped peaks can dominate a tensor's own error and yet do the outputs no harm.
    if sums.clipping_share > 0.5 and sums.clipped_pct >= _NARROW_PCT:
        clipped = whole_percent(sums.clipped_pct)
        yield f"Most of the error in {_tensor(quantizer)} is from clipping {clipped} of its values."


def _warn_of_narrow_ranges(
    simulator: Simulator, harm: Harm, sums: Mapping[int, TensorError]
) -> float:
    """Warn if clipping does harm. Return the share of the error that clipped tensors have."""
    narrow = {
        id_: row
        for id_, row in simulator.quantizers.items()
        if row.kind == "activation" and not row.is_dynamic and sums[id_].clipped_pct >= _NARROW_PCT
    }
    share = sum(harm.shares[id_] for id_ in narrow)
    if share < _NARROW_HARM:
        return share
    worst = max(narrow, key=harm.shares.__getitem__)
    others = f", and over {_NARROW_PCT}% in {counted(len(narrow) - 1, 'other tensor')}"
    advice = "calibrate on data like these inputs"
    if narrow[worst].role == "input":
        advice += ", unless they are not preprocessed as the model expects"
    if simulator.inputs.is_made_up:
        advice = "check with real inputs, since these may be unlike the calibration data"
    warn(
        f"the calibration looks too narrow: {whole_percent(sums[worst].clipped_pct)} of the values "
        f"are clipped in {_tensor(narrow[worst])}{others * (len(narrow) > 1)}; {advice}"
    )
    return share
