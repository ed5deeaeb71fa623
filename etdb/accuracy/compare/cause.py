"""Find where two sides diverge, and say whether one layer can be blamed for it."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import takewhile

from msgspec.structs import replace

from etdb.accuracy.compare.coverage import has_outputs
from etdb.accuracy.compare.growth import (
    MAX_AMPLIFICATION,
    MAX_DRIFT,
    CarriedError,
    growth,
    is_discrete,
    largest_error,
)
from etdb.accuracy.compare.precision_index import bare_op
from etdb.accuracy.compare.results import (
    DIFFERS,
    DRIFT,
    MODEL_INPUTS,
    NOT_COMPARED,
    REAL_DATA,
    REGION,
    Divergence,
    NodeResult,
    Region,
    ValueResult,
)
from etdb.values.snapshots import CallNode, CallValue

#: Operators whose arguments after the first are a layer's weights or buffers.
_WEIGHTED = ("linear", "conv", "norm", "embedding", "prelu")
_PAIR = "give these nodes partners with a mapping, or record their values on both sides"
_RECORD = (
    "record what computes that input: make it a submodule, or dump operators too (msprobe's "
    "level mix)"
)
RERUN = (
    "run this layer alone on the same inputs on both sides; for a device's run, a comparison "
    "with its exported graph does that"
)


class Arguments:
    """Distinguishes a node's parameters from its other inputs.

    An operator has no parameters of its own: it is passed those of the modules around it.
    """

    def __init__(self) -> None:
        self._known: dict[CallNode, dict[Hashable, str]] = {}

    def parameter_name(self, node: CallNode, value: CallValue) -> str | None:
        if value.role == "parameter":
            return _short_name(node, value).removeprefix("parameters.")
        owner = node.parent if node.kind == "operator" and value.role == "input" else None
        while owner is not None:
            if (known := self._parameters(owner)) and (name := known.get(_identity(value))):
                return name
            owner = owner.parent
        return None

    def inputs(self, result: NodeResult) -> list[ValueResult]:
        return [
            value
            for value in result.values
            if value.target.role == "input" and not self.parameter_name(result.target, value.target)
        ]

    def _parameters(self, module: CallNode) -> dict[Hashable, str]:
        if module not in self._known:
            self._known[module] = {
                _identity(value): self.parameter_name(module, value) or value.name
                for value in module.values
                if value.role == "parameter"
            }
        return self._known[module]


def _identity(value: CallValue) -> Hashable:
    high, low, mean, norm = numbers = value.statistics
    if high == high and low == low and mean == mean and norm == norm:
        return value.shape, numbers
    # NaN is not equal to itself.
    return value.shape, tuple(number if number == number else None for number in numbers)


def find_divergence(
    root: CallNode, results: dict[CallNode, NodeResult], arguments: Arguments, mode: str
) -> Divergence | None:
    """Return the first difference that inherited error does not explain, or else the first one.

    `results` must be in order of completion.
    """
    search = _Search(root, results, arguments, mode)
    drift = None
    for node, result in results.items():
        if result.verdict == DIFFERS and node.kind != "collection":
            found = search.explain(result)
            if found.kind != DRIFT:
                return found
            drift = drift or found
        search.carried.add(result.outputs)
    return drift


class _Search:
    def __init__(
        self, root: CallNode, results: dict[CallNode, NodeResult], arguments: Arguments, mode: str
    ) -> None:
        self._root, self._results, self._arguments, self._mode = root, results, arguments, mode
        self.carried = CarriedError()

    def explain(self, result: NodeResult) -> Divergence:
        """Say what is behind a node's difference, given that all before it agree or only drift."""
        inputs, outputs = self._arguments.inputs(result), _differing(result.outputs)
        found = Divergence(result, outputs[0], *self._origin(result, inputs))
        if found.origin == "parameters":
            return found
        if found.origin == MODEL_INPUTS:
            return replace(found, kind=MODEL_INPUTS)
        if found.origin == "inputs":
            if jumped := list(filter(self._has_jumped, _differing(inputs))):
                return (
                    found if _are_settings(result, inputs, jumped) else self._before(found, jumped)
                )
            found = replace(found, origin="neither", explanation="it adds to its inputs' error")
        inherited = self._inherited(result, inputs)
        factor = growth(inherited, largest_error(outputs))
        if factor <= MAX_DRIFT or self._is_flip(outputs):
            why = f"no node has more than {MAX_DRIFT:g} times the error that it was given"
            return replace(found, kind=DRIFT, explanation=why)
        if factor <= MAX_AMPLIFICATION or (inherited and all(map(is_discrete, outputs))):
            found = replace(found, growth=factor)
        skipped = list(self._skipped_inside(result.target))
        if found.origin == "unknown":
            skipped = skipped or self._skipped_before(result)
        if skipped or found.growth:
            return _in_region(found, "", [*skipped, result], _PAIR if skipped else RERUN)
        return found

    def _has_jumped(self, value: ValueResult) -> bool:
        """Return whether an input has more error than earlier outputs explain."""
        factor = growth(self.carried.error, largest_error([value]))
        return factor > MAX_DRIFT and not self._is_flip([value])

    def _is_flip(self, values: list[ValueResult]) -> bool:
        """Return whether these are indices or masks, which drift beyond the tolerance can flip."""
        return bool(self.carried.drifted) and all(map(is_discrete, values))

    def _inherited(self, result: NodeResult, inputs: list[ValueResult]) -> float:
        """Return the error that the node was given, by its inputs or by the calls inside it."""
        inner = (self._results[child] for child in result.target.children)
        given = [*inputs, *(value for child in inner for value in child.outputs)]
        known = [value.error for value in given if value.error is not None]
        error = max(known, default=0.0)
        # Statistics give only a lower bound, which may be far below the true error.
        is_measured = known and (self._mode == REAL_DATA or not error)
        return max(error, self.carried.drifted if is_measured else self.carried.error)

    def _before(self, found: Divergence, inputs: list[ValueResult]) -> Divergence:
        """Place a difference that was already in a node's inputs, but in no earlier output."""
        result, node = found.node, found.node.target
        skipped = self._skipped_before(result)
        if (factor := growth(self.carried.error, largest_error(inputs))) <= MAX_AMPLIFICATION:
            found = replace(found, growth=factor)
        earlier = self._earlier(result)
        last = next((each.target.name for each in reversed(earlier) if each.is_compared), None)
        place = f"between {last} and {node.name}" if last else f"before {node.name}"
        return _in_region(found, place, skipped, _PAIR if skipped else _RECORD)

    def _earlier(self, result: NodeResult) -> list[NodeResult]:
        """Return the nodes that finished before this one began."""
        first = result.target
        while first.children:
            first = first.children[0]
        return [self._results[node] for node in takewhile(lambda n: n is not first, self._results)]

    def _skipped_before(self, result: NodeResult) -> list[NodeResult]:
        skipped = takewhile(lambda each: not each.is_compared, reversed(self._earlier(result)))
        return [each for each in skipped if has_outputs(each.target)][::-1]

    def _skipped_inside(self, node: CallNode) -> Iterator[NodeResult]:
        """Yield the calls inside a node that no compared call follows."""
        inner = (self._results[child] for child in reversed(node.children))
        for each in list(takewhile(lambda each: not each.is_compared, inner))[::-1]:
            yield from self._skipped_inside(each.target)
            if has_outputs(each.target):
                yield each

    def _origin(self, result: NodeResult, inputs: list[ValueResult]) -> tuple[str, str]:
        node, arguments = result.target, self._arguments
        names = (arguments.parameter_name(node, each.target) for each in _differing(result.values))
        parameters = list(filter(None, names))
        origins = []
        if parameters:
            origins.append(("parameters", f"its parameters differ ({', '.join(parameters)})"))
        if _differing(_model_inputs(self._root, self._results, arguments)):
            origins.append((MODEL_INPUTS, "the model's inputs already differ"))
        elif changed := [_short_name(node, value.target) for value in _differing(inputs)]:
            text = f"its inputs differ ({', '.join(changed)}), and no earlier output explains it"
            origins.append(("inputs", text))
        if origins:
            return origins[0][0], ", and ".join(text for _, text in origins)
        given = [value for value in result.values if value not in result.outputs]
        if not given or any(each.verdict == NOT_COMPARED or not each.reference for each in given):
            return "unknown", "not all of its inputs and parameters could be compared"
        if any(arguments.parameter_name(node, each.target) for each in given):
            return "neither", "its recorded inputs and parameters agree"
        return "neither", "its recorded inputs agree (any weights inside it were not compared)"


def _are_settings(result: NodeResult, inputs: list[ValueResult], values: list[ValueResult]) -> bool:
    """Return whether the values are an operator's own weights or scalar arguments."""
    if any(word in bare_op(result.target) for word in _WEIGHTED):
        return inputs[0] not in values
    return result.target.kind == "operator" and all(each.target.shape is None for each in values)


def _in_region(found: Divergence, place: str, nodes: list[NodeResult], advice: str) -> Divergence:
    layers = list(dict.fromkeys(each.target.module or each.target.name for each in nodes))
    count = sum(each.target.kind == "operator" for each in nodes) or None
    return replace(found, kind=REGION, region=Region(place, layers, count, nodes, advice))


def _model_inputs(
    root: CallNode, results: dict[CallNode, NodeResult], arguments: Arguments
) -> list[ValueResult]:
    """Return the input tensors of the outermost first call that has any."""
    node: CallNode | None = root
    while node is not None:
        inputs = arguments.inputs(results[node]) if node in results else []
        if tensors := [value for value in inputs if value.target.shape is not None]:
            # With no module around it, an operator's further arguments may be weights.
            return tensors[:1] if node.kind == "operator" else tensors
        node = node.children[0] if node.children else None
    return []


def _differing(values: Iterable[ValueResult]) -> list[ValueResult]:
    return [value for value in values if value.verdict == DIFFERS]


def _short_name(node: CallNode, value: CallValue) -> str:
    return value.name.removeprefix(f"{node.name}.")
