"""The table behind `etdb quantization --target`: a row for each layer to keep in float."""

import math
from collections.abc import Collection, Sequence

import pandas as pd
import sqlalchemy as sa

from etdb.notes import note, warn
from etdb.quantization.advice.layers import Edge, Layers
from etdb.quantization.advice.search import search
from etdb.quantization.advice.tools import Tool, lines, pt2e_tool
from etdb.quantization.harm import harm
from etdb.quantization.simulator import Simulator
from etdb.queries.quantization.saved import STEP_COLUMNS
from etdb.store.labels import TOP_LEVEL
from etdb.store.names import listed
from etdb.text.numbers import counted, quantity, scientific
from etdb.values.frames import frame


def advise(connection: sa.Connection, simulator: Simulator, target: float) -> pd.DataFrame:
    """Return the steps. Their `attrs` have `headline`, `lines`, `layers`, `code` and the target."""
    trials = _Trials(connection, simulator)
    [now] = trials.measure([()])
    of_error = " from the ranked quantizers alone" if simulator.unmeasured else ""
    if simulator.inputs.is_made_up:
        of_error += f" on {simulator.inputs.description}"
    goal, said = scientific(target), []
    kept: list[str] = []
    if now <= target:
        headline = f"The error{of_error}, {scientific(now)}, is already within {goal}."
    elif (floor := trials.measure([trials.layers.names])[0]) > target:
        headline = (
            f"No list of layers was found that reaches {goal}: with all of them in float, the "
            f"error{of_error} only goes from {scientific(now)} to {scientific(floor)}."
        )
        said = [f"The rest comes from quantizers that no layer removes: {trials.remaining()}."]
    else:
        kept = search(trials.layers, trials.measure, trials.rank, target)
        headline = (
            f"Keep {len(kept):,} of {counted(len(trials.layers.names), 'layer')} in float: the "
            f"error{of_error} falls from {scientific(now)} to "
            f"{scientific(trials.measure([kept])[0])}, for about "
            f"{quantity(trials.extra_bytes(kept), 'bytes')} more."
        )
    steps = _steps(trials, kept)
    said.insert(0, f"Evaluated on {simulator.inputs.description}.")
    code = _code(trials, kept) if kept else None
    steps.attrs |= {"headline": headline, "lines": said, "layers": kept, "code": code}
    steps.attrs |= {"target": target, "is_reached": bool(kept) or now <= target}
    return steps


class _Trials:
    """Evaluates the model with lists of layers in float, each outcome only once."""

    def __init__(self, connection: sa.Connection, simulator: Simulator) -> None:
        self._simulator = simulator
        self._quantizers = simulator.quantizers | simulator.fixed
        pt2e = pt2e_tool(connection, simulator.stage.id, simulator.graph)
        self.layers = Layers(simulator.graph, self._quantizers, pt2e)
        self._errors: dict[tuple[frozenset[int], frozenset[Edge]], float] = {}

    def measure(self, lists: Sequence[Collection[str]]) -> list[float]:
        outcomes = [self.layers.removed(kept) for kept in lists]
        for outcome in outcomes:
            if outcome not in self._errors:
                self._errors[outcome] = self._simulator.errors(*outcome).relative_error
        return [self._errors[outcome] for outcome in outcomes]

    def rank(self, kept: Collection[str]) -> dict[int, float]:
        return harm(self._simulator, *self.layers.removed(kept)).shares

    def remaining(self) -> str:
        """Name the quantizers that do harm with every layer in float, the worst first."""
        shares = self.rank(self.layers.names)
        harmful = sorted(filter(shares.get, shares), key=lambda id_: -shares[id_])
        return listed([self._quantizers[id_].name for id_ in harmful])

    def extra_bytes(self, kept: Collection[str]) -> int:
        """Estimate how much the weights grow. A weight that is still read quantized stays too."""
        off, bypassed = self.layers.removed(kept)
        unquantized = off | {edge.quantizer_id for edge in bypassed}
        widths = {
            site.quantizer.id: each.values.itemsize for site, each in self._simulator.stored.items()
        }
        bits = 0
        for id_ in unquantized & widths.keys():
            row = self._quantizers[id_]
            freed = int(row.dtype.rpartition("int")[2]) if id_ in off else 0
            bits += (row.element_count or 0) * (8 * widths[id_] - freed)
        return bits // 8


def _steps(trials: _Trials, kept: Sequence[str]) -> pd.DataFrame:
    lists = [kept[:count] for count in range(len(kept) + 1)]
    rows = [
        (
            len(layers),
            (layers[-1] or TOP_LEVEL) if layers else None,
            error,
            -20 * math.log10(error) if error else None,
            trials.extra_bytes(layers),
        )
        for layers, error in zip(lists, trials.measure(lists), strict=True)
    ]
    return frame(rows, STEP_COLUMNS)


def _code(trials: _Trials, kept: Sequence[str]) -> str:
    """Return the lines for the tools that quantized these layers, and note how those are known."""
    off, bypassed = trials.layers.removed(kept)
    changed = off | {edge.quantizer_id for edge in bypassed}
    tools = dict(trials.layers.tools[id_] for id_ in sorted(changed))
    for tool, evidence in tools.items():
        if tool is Tool.UNKNOWN:
            warn(
                f"{evidence}, whose quantizer etdb does not know: the errors assume that it "
                "quantizes every operator as Arm's quantizers do"
            )
        else:
            note(f"the files do not name the quantizer; assuming {tool.value}, since {evidence}")
    note("each row includes those above it; extra_bytes is an estimate; a shorter list may exist")
    return lines(kept, tools)
