"""What Model Explorer's side panel says of a method, a layer or a node."""

from collections import Counter
from collections.abc import Mapping, Sequence

from etdb.diagram.nodes import METHOD, MODULE, Amount, Diagram, DiagramNode
from etdb.text.numbers import percent, quantity
from etdb.text.words import sentence

#: What each overlay is called, by the diagram's measure that it shows.
OVERLAYS = {"backend": "delegation", "error": "error", "time": "time"}
_NOTABLE_GAP = 0.1
_SUMS = (
    "Model Explorer adds up the nodes' medians, and counts each time once. "
    "A layer's own median is its total time, among its attributes."
)


def method_attributes(diagram: Diagram) -> dict[str, str]:
    attributes = {
        "stage": diagram.stage,
        **node_attributes(diagram, diagram.root),
        "warnings": "\n".join(map(sentence, warnings_of(diagram))),
        "notes": "\n".join(map(sentence, diagram.notes)),
        "sums": None if diagram.measures["time"].missing else _SUMS,
        **{
            f"no {name} overlay": diagram.measures[measure].missing
            for measure, name in OVERLAYS.items()
        },
    }
    return {key: value for key, value in attributes.items() if value}


def warnings_of(diagram: Diagram) -> list[str]:
    """Return the diagram's warnings, and one for each sum that is far from the method's time."""
    warnings = list(diagram.warnings)
    operators = [node for node in diagram.root.walk() if node.total and not node.children]
    for position, timing in enumerate(diagram.timings):
        warnings += timing.warnings
        times = [node.total[position] for node in operators]
        times += [row.time for row in diagram.other_times[position]]
        summed, whole = sum(time.value or 0 for time in times), diagram.root.total[position]
        if whole.value and abs(summed / whole.value - 1) > _NOTABLE_GAP:
            warnings.append(
                f"the medians that Model Explorer adds up come to {quantity(summed, timing.unit)}, "
                f"but that of {timing.phase or diagram.name} is {whole.text}; "
                "for a layer's time, read its attribute `total time`"
            )
    return list(dict.fromkeys(warnings))


def node_attributes(
    diagram: Diagram, node: DiagramNode, lone_layers: Sequence[DiagramNode] = ()
) -> dict[str, str]:
    """Describe a node, with the errors and findings of the layers that hold nothing else."""
    is_group = bool(node.children)
    inside_out = [node, *reversed(lone_layers)]
    numbers = sorted({number for each in inside_out for number in each.findings})
    findings = [diagram.findings[number] for number in numbers]
    error = next((each.error for each in inside_out if each.error), None)
    attributes = {
        "class" if node.kind in (METHOD, MODULE) else "op": node.op,
        "module": node.module,
        "source": node.source,
        "code": node.code,
        "arguments": node.arguments,
        "weights": "\n".join(f"{weight.name}: {weight.type}" for weight in node.weights),
        "runs on": _counts(node.backends, is_group),
        "partition": _partitions(diagram, node),
        "fallbacks": f"{node.fallbacks:,}" if is_group and node.fallbacks else None,
        "role": node.role,
        "reason": node.reason,
        "caused by": node.root_cause,
        "fix": node.fix,
        "precision": _counts(node.precisions, is_group),
        **time_attributes(
            diagram, "total time" if is_group else "time", dict(enumerate(node.total))
        ),
        **time_attributes(diagram, "own time", dict(enumerate(node.own))),
        **time_attributes(diagram, "time of all parts", dict(enumerate(node.whole))),
        "bytes": node.bytes and _described(node.bytes),
        "error": error and _described(error),
        "error starts here": "yes" if any(each.is_cause for each in inside_out) else None,
        "findings": "\n".join(" Fix: ".join(filter(None, finding)) for finding in findings),
    }
    return {key: value for key, value in attributes.items() if value}


def time_attributes(
    diagram: Diagram, key: str, times: Mapping[int, Amount | None]
) -> dict[str, str]:
    """Describe the times, given by their positions in `Diagram.timings`."""
    return {
        " ".join(filter(None, (diagram.timings[timing].phase, key))): _described(time)
        for timing, time in times.items()
        if time
    }


def _described(amount: Amount) -> str:
    text = amount.text if amount.share is None else f"{amount.text} ({percent(amount.share)})"
    return f"{text}. {sentence(amount.note)}" if amount.note else text


def _counts(counts: dict[str, int], is_group: bool) -> str:
    if not is_group:
        return ", ".join(counts)
    return ", ".join(f"{name}: {count:,}" for name, count in Counter(counts).most_common())


def _partitions(diagram: Diagram, node: DiagramNode) -> str:
    if len(node.partitions) > 3:
        return f"{len(node.partitions):,} partitions"
    return ", ".join(diagram.partitions[position].label for position in node.partitions)
