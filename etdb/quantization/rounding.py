"""Apply one quantizer, and measure what it does to its own tensor."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from etdb.accuracy.device import evaluate as ev
from etdb.ingest.records.graph import Graph
from etdb.quantization.sites import SWITCH, QuantizerSite
from etdb.quantization.stage import require_known, unchanged

#: Rounding moves a value by at most half a step. The rest allows for the arithmetic's own error.
HALF_STEP = 0.51
#: A channel is dead if its power is below this share of the median channel's.
_DEAD_POWER = 1e-4
_CHANNELS_FIRST = ("conv", "pool", "batch_norm", "upsample")
_REARRANGING = ("linear", "mm", "matmul", "permute", "transpose", "view", "reshape", "flatten")


class Rounded(NamedTuple):
    #: The tensor after quantizing and dequantizing.
    values: torch.Tensor
    scale: torch.Tensor
    site: QuantizerSite

    def by_scale(self, tensor: torch.Tensor) -> torch.Tensor:
        """Arrange a tensor of this one's shape with a row for each scale."""
        axis, block = self.site.arguments.get("axis"), self.site.arguments.get("block_size")
        if isinstance(axis, int):
            tensor = tensor.movedim(axis, 0)
        elif block and all(isinstance(size, int) for size in block) and self.scale.numel() > 1:
            pairs = zip(tensor.shape, block, strict=True)
            tensor = tensor.reshape([n for size, part in pairs for n in (size // part, part)])
            tensor = tensor.permute(*range(0, tensor.ndim, 2), *range(1, tensor.ndim, 2))
        return tensor.reshape(self.scale.numel(), -1)

    @property
    def steps(self) -> torch.Tensor:
        """The scales as a column, beside the rows of `by_scale`."""
        return self.scale.reshape(-1, 1).float().abs()


def apply(site: QuantizerSite, operands: Sequence[Any]) -> Rounded:
    detached = [each.detach() if ev.is_tensor(each) else each for each in operands]
    values, *scale = require_known(ev.evaluate(site.graph, detached, unchanged))
    return Rounded(values, torch.as_tensor(scale[0] if scale else site.literal_scale), site)


def decibels(signal: float, noise: float) -> float:
    """Return the ratio of two powers: infinite without noise, and NaN without either."""
    if not noise:
        return math.inf if signal else math.nan
    return 10 * math.log10(signal / noise) if signal else -math.inf


class TensorError:
    """Running sums of what a quantizer does to the float model's tensor."""

    def __init__(self, channel_axis: int) -> None:
        self._axis = channel_axis
        self._signal = self._noise = self._clipping = 0.0
        self._count = self._clipped = 0
        #: The signal and the noise of each channel; empty once the number of channels has varied.
        self._channels: torch.Tensor | None = None

    def add(self, exact: torch.Tensor, rounded: Rounded) -> None:
        if not exact.numel():
            return
        exact = exact.float()
        error = (rounded.values - exact).abs_()
        self._count += exact.numel()
        rows, limit = rounded.by_scale(error), _limit(rounded)
        if not (rows.amax(1, keepdim=True) <= limit).all():
            clipped = rows[rows > limit].double()
            self._clipped += len(clipped)
            self._clipping += float(clipped.nan_to_num(0, 0, 0).square().sum())
        powers = torch.stack([self._power(exact), self._power(error)])
        if not powers.isfinite().all():  # An attention mask is infinite, or overflows when squared.
            finite = (each.double().nan_to_num(0, 0, 0) for each in (exact, error))
            powers = torch.stack([self._power(each) for each in finite])
        self._signal += float(powers[0].sum())
        self._noise += float(powers[1].sum())
        known = torch.zeros_like(powers) if self._channels is None else self._channels
        self._channels = known + powers if known.shape == powers.shape else powers[:, :0]

    def _power(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.ndim < 2:
            return tensor.square().sum().reshape(1).double()
        others = [axis for axis in range(tensor.ndim) if axis != self._axis % tensor.ndim]
        return tensor.square().sum(others).double()

    @property
    def sqnr_db(self) -> float:
        return decibels(self._signal, self._noise)

    @property
    def clipped_pct(self) -> float:
        return 100 * self._clipped / self._count if self._count else math.nan

    @property
    def clipping_share(self) -> float:
        """How much of the tensor's squared error is from values out of range."""
        return self._clipping / self._noise if self._noise else 0

    def largest_channel(self) -> tuple[int, float]:
        """Return the largest channel's index, and its RMS over that of the median live one."""
        if self._channels is None or not self._channels[0].any():
            return 0, 1
        signal = self._channels[0]
        return int(signal.argmax()), float(signal.max() / signal[signal > 0].median()) ** 0.5

    def worst_channel(self) -> tuple[int | None, float | None]:
        """Return the index and the SQNR of the noisiest channel that is not dead."""
        if self._channels is None or self._channels.shape[1] < 2 or not self._channels.any(1).all():
            return None, None
        signal, noise = self._channels
        is_live = signal >= _DEAD_POWER * signal[signal > 0].median()
        worst = int(torch.where(is_live, noise / signal, -1).argmax())
        return worst, decibels(float(signal[worst]), float(noise[worst]))


def _limit(rounded: Rounded) -> torch.Tensor:
    """Return the largest error that rounding explains. Beyond it, a value was out of range."""
    quantizer = rounded.site.quantizer
    levels = (quantizer.quant_max or 0) - (quantizer.quant_min or 0)
    return rounded.steps * (HALF_STEP + levels * torch.finfo(rounded.values.dtype).eps)


def channel_axes(graph: Graph, sites: Sequence[QuantizerSite]) -> dict[int, int]:
    """Return each site's channel axis: 0 in a weight, 1 around convolutions, or else the last."""
    first = {name for n in graph.all_nodes() if "conv" in n.op for _, name in n.inputs[:1]}
    axes = {}
    for node in graph.all_nodes():
        is_first = any(name in first for _, name in node.inputs)
        if node.op == SWITCH:
            number = node.arguments["site"]
            is_first |= not first.isdisjoint(node.results)
            is_weight = sites[number].quantizer.kind != "activation"
            axes[number] = 0 if is_weight else 1 if is_first else -1
        elif any(word in node.op for word in _CHANNELS_FIRST):
            is_first = True
        elif any(word in node.op for word in _REARRANGING):
            is_first = False
        first.update(node.results if is_first else ())
    return axes
