"""Find the first node whose output differs, and say what already differed when it ran."""

from collections.abc import Hashable, Iterable

from etdb.accuracy.compare.results import DIFFERS, NOT_COMPARED, Cause, NodeResult, ValueResult
from etdb.values.snapshots import CallNode, CallValue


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
    # NaN is not equal to itself.
    return value.shape, *(number if number == number else None for number in value.statistics)


def find_cause(
    root: CallNode, results: dict[CallNode, NodeResult], arguments: Arguments
) -> Cause | None:
    """Return the first node that differs. `results` must be in order of completion."""
    for node, result in results.items():
        if result.verdict == DIFFERS and node.kind != "collection":
            output = _differing(result.outputs)[0]
            return Cause(result, output, *_origin(result, root, results, arguments))
    return None


def _origin(
    result: NodeResult, root: CallNode, results: dict[CallNode, NodeResult], arguments: Arguments
) -> tuple[str, str]:
    node = result.target
    names = (arguments.parameter_name(node, value.target) for value in _differing(result.values))
    parameters = list(filter(None, names))
    inputs = arguments.inputs(result)
    origins = []
    if parameters:
        origins.append(("parameters", f"its parameters differ ({', '.join(parameters)})"))
    if _differing(_model_inputs(root, results, arguments)):
        origins.append(("model inputs", "the model's inputs already differ"))
    elif changed := [_short_name(node, value.target) for value in _differing(inputs)]:
        text = f"its inputs differ ({', '.join(changed)}), unlike any output compared before"
        origins.append(("inputs", text))
    if origins:
        return origins[0][0], ", and ".join(text for _, text in origins)
    given = [value for value in result.values if value not in result.outputs]
    if not given or any(value.verdict == NOT_COMPARED or not value.reference for value in given):
        return "unknown", "not all of its inputs and parameters could be compared"
    return "neither", "its recorded inputs and parameters agree"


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
