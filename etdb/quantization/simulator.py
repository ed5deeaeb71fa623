"""Evaluate a quantized graph in PyTorch, with any of its quantizers switched off."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa
import torch

from etdb.accuracy.device import evaluate as ev
from etdb.ingest.records.graph import GraphOutput
from etdb.quantization.inputs import Inputs
from etdb.quantization.outputs import Errors, compared_outputs
from etdb.quantization.rounding import Rounded, TensorError, apply, channel_axes
from etdb.quantization.sites import SWITCH, QuantizerSite, Rewriter, upstream_sites
from etdb.quantization.stage import Stage, UnknownValueError, require_known, unchanged
from etdb.store import schema as s
from etdb.store.rows import Row, rows_with
from etdb.values.literals import parse_shape

#: A quantizer's id, and that of an operator that reads its tensor, or None for the outputs.
Edge = tuple[int, int | None]
#: Given a site that is on and its operands, returns the tensor that its readers get.
Rounder = Callable[[QuantizerSite, Sequence[Any]], torch.Tensor]
Progress = Callable[[str], None]

#: The float model's outputs are kept for later passes over the inputs, up to this size.
_KEPT_OUTPUT_BYTES = 1 << 24
_BAR_WIDTH = 20


class Simulator:
    """One method's quantized graph, on given inputs. Each starts from the exported buffers.

    An activation's quantizer that is off passes its tensor on unchanged. A weight's gives the float
    weight, so it can be switched off only once that is known.
    """

    def __init__(
        self, connection: sa.Connection, stage: Stage, inputs: Inputs, progress: Progress
    ) -> None:
        self.stage, self.graph, self.inputs, self._progress = stage, stage.stored, inputs, progress
        rows = rows_with(connection, s.quantizer.c.stage_id, stage.id)
        self._all = {row.id: row for row in rows}
        self.outputs = compared_outputs(stage.stored, stage.outputs)
        returned = [GraphOutput(str(output.value.id)) for output in self.outputs]
        rewriter = Rewriter(stage.stored, self._all, returned)
        self.sites, self._graph = rewriter.sites, rewriter.graph
        self._float_buffers = rewriter.float_buffers
        self._read = {name for node in self._graph.nodes for _, name in node.inputs}
        self._read |= {output.value or "" for output in self._graph.outputs}
        #: Each stored weight, dequantized; and its float values, where they are known.
        self.stored = {site: self._dequantize(site) for site in self.sites if site.is_stored}
        self.float_weights: dict[QuantizerSite, torch.Tensor] = {}
        stage.forget_weights()
        self._kept: dict[int, list[Any]] = {}
        self._kept_bytes = 0

    @property
    def quantizers(self) -> dict[int, Row]:
        """The quantizers that can be switched off, by id, in the order of the graph."""
        known = (site for site in self.sites if not site.is_stored or site in self.float_weights)
        return {site.quantizer.id: site.quantizer for site in known}

    @property
    def fixed(self) -> dict[int, Row]:
        """The others, which stay on even in what stands for the float model."""
        switchable = self.quantizers
        return {id_: row for id_, row in self._all.items() if id_ not in switchable}

    @property
    def unmeasured(self) -> list[Row]:
        """The fixed quantizers whose harm the errors miss. A bias has 32 bits, and does none."""
        return [row for row in self.fixed.values() if row.role != "bias"]

    def _dequantize(self, site: QuantizerSite) -> Rounded:
        operands = {key: self.stage.weight(name) for key, name in site.weights.items()}
        if site.indices:
            table = self.graph.values[int(site.graph.nodes[-1].inputs[0][1])]
            operands[site.indices] = torch.arange(int((parse_shape(table.shape) or (0,))[0]))
        return apply(site, [operands[key] for key in site.graph.values])

    def with_shared_scales(self, ids: Collection[int]) -> set[int]:
        """Add the quantizers that follow these with the same scale, as after a view or a pooling.

        Such a one finds its tensor rounded already, and does the harm only once the first is off.
        """
        found = set(ids)
        for number, sources in upstream_sites(self._graph):
            own = self.sites[number].quantizer
            for source in (self.sites[each].quantizer for each in sources):
                if source.id in found and own.scale is not None and own.scale == source.scale:
                    found.add(own.id)
        return found

    def cases(self, activity: str) -> Iterator[tuple[int, list[Any]]]:
        """Yield each case with its number, and show a progress bar."""
        total = self.inputs.count
        for number, case in enumerate(self.inputs):
            bar = ("#" * (_BAR_WIDTH * number // total)).ljust(_BAR_WIDTH, "-")
            self._progress(f"[{bar}] {activity}: input {number + 1:,} of {total:,}")
            yield number, case

    def quantize(self, site: QuantizerSite, operands: Sequence[Any]) -> torch.Tensor:
        return (self.stored[site] if site.is_stored else apply(site, operands)).values

    def exact(self, site: QuantizerSite, operands: Sequence[Any]) -> torch.Tensor:
        """Return the tensor that a site gives when it is off."""
        if site.is_stored:
            return self.float_weights.get(site, self.stored[site].values)
        tensor: torch.Tensor = operands[0]
        return tensor

    def evaluate(
        self,
        case: Sequence[Any],
        off: Collection[int] = (),
        bypassed: Collection[Edge] = (),
        rounder: Rounder | None = None,
        with_gradients: bool = False,
    ) -> list[Any]:
        """Return the outputs for one case. Along a `bypassed` edge flows the float tensor."""

        def switch(site: int, operands: Sequence[Any]) -> list[Any]:
            own = self.sites[site]
            id_, exact = own.quantizer.id, self.exact(own, operands)
            is_on = [id_ not in off and (id_, reader) not in bypassed for reader in own.readers]
            try:
                rounded = (rounder or self.quantize)(own, operands) if any(is_on) else exact
            except UnknownValueError as error:
                return [error.value] * len(is_on)
            return [rounded if each else exact for each in is_on]

        arguments = self.stage.arguments(case, self._read, self._float_buffers)
        options: dict[str, Any] = {"kernels": {SWITCH: switch}, "with_gradients": with_gradients}
        return require_known(ev.evaluate(self._graph, arguments, unchanged, **options))

    def reference(
        self, number: int, case: Sequence[Any], sums: dict[int, TensorError] | None = None
    ) -> list[Any]:
        """Return the float model's outputs. Add what each quantizer would do to it to `sums`."""
        if sums is None and number in self._kept:
            return self._kept[number]

        def measure(site: QuantizerSite, operands: Sequence[Any]) -> torch.Tensor:
            if sums is not None and not site.is_stored:
                sums[site.quantizer.id].add(operands[0], apply(site, operands))
            return self.exact(site, operands)

        outputs = self.evaluate(case, rounder=measure)
        size = sum(output.nbytes for output in outputs)
        if number not in self._kept and self._kept_bytes + size <= _KEPT_OUTPUT_BYTES:
            self._kept[number] = [output.clone() for output in outputs]
            self._kept_bytes += size
        return outputs

    def tensor_errors(self) -> dict[int, TensorError]:
        """Return sums for `reference` to add to. Those of the stored weights are complete."""
        sums, axes = {}, channel_axes(self._graph, self.sites)
        for number, site in enumerate(self.sites):
            if site in self.float_weights or not site.is_stored:
                sums[site.quantizer.id] = TensorError(axes.get(number, -1))
            if site in self.float_weights:
                sums[site.quantizer.id].add(self.float_weights[site], self.stored[site])
        return sums

    def errors(self, off: Collection[int] = (), bypassed: Collection[Edge] = ()) -> Errors:
        """Measure the outputs' error over all the inputs, with these quantizers off."""
        errors = Errors(self.outputs)
        for number, case in self.cases("Measuring the error"):
            errors.add(self.evaluate(case, off, bypassed), self.reference(number, case))
        return errors
