"""Make a simulator, give it the float weights, and warn of what its answers leave out."""

import sqlalchemy as sa

from etdb.accuracy.device import evaluate as ev
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.errors import NoDataError, UsageError
from etdb.notes import note, warn
from etdb.quantization.float_weights import Fit, FloatWeights
from etdb.quantization.inputs import Inputs
from etdb.quantization.outputs import Errors
from etdb.quantization.simulator import Progress, Simulator
from etdb.quantization.sites import QuantizerSite
from etdb.quantization.stage import Stage, require_known, unchanged
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.rows import Row, rows_with
from etdb.text.arguments import option
from etdb.text.numbers import counted, percent

#: By how much the float build's outputs may differ from those with every quantizer off.
_MAX_BUILD_DIFFERENCE = 2e-3


def prepare(
    connection: sa.Connection,
    stage: Row,
    graph: StoredGraph,
    float_stage: Row | None,
    inputs: Inputs,
    progress: Progress,
) -> Simulator:
    simulator = Simulator(connection, Stage(connection, stage, graph), inputs, progress)
    if float_stage is None:
        _take_own_weights(connection, simulator, stage)
        _warn_of_fixed(simulator, None)
    else:
        name, build = float_stage.model, Stage(connection, float_stage)
        missing = _take_float_build(simulator, build, name, stage.model)
        _take_own_weights(connection, simulator, stage)
        _warn_of_fixed(simulator, name)
        if own := [site.quantizer.name for site in missing if site in simulator.float_weights]:
            warn(
                f"{name!r} looks like another checkpoint: nothing in it rounds to "
                f"{_some(own, 'weight')}, for which the record's own float values are used"
            )
        elif rows_with(connection, s.quantizer.c.stage_id, build.id):
            warn(
                f"{name!r} is quantized too, so it only supplies float weights: the error is "
                f"against the graph of {stage.model!r} with its quantizers off"
            )
        elif float_stage.method == stage.method:
            _compare_builds(simulator, build, name)
    if inputs.is_made_up:
        why = "an export's example is often random, and " * (not inputs.is_random)
        warn(
            f"evaluated on {inputs.description}: {why}real data can rank the layers differently; "
            f"give real inputs with {option('inputs', flag='--input')}"
        )
    if simulator.stage.has_state:
        note("each input starts from the mutable buffers as they were exported")
    return simulator


def _take_float_build(
    simulator: Simulator, build: Stage, name: str, quantized: str
) -> list[QuantizerSite]:
    """Give the simulator the build's weights. Return the sites of the weights that it lacks."""
    source, near = FloatWeights(build), []
    constants = [
        each for site, each in simulator.stored.items() if site.quantizer.role == "constant"
    ]
    if constants:
        source.add_computed({tuple(each.values.shape) for each in constants})
    for site, rounded in simulator.stored.items():
        fit, tensor = source.find(rounded)
        if tensor is not None:
            simulator.float_weights[site] = tensor.to(rounded.values.dtype)
        if fit == Fit.NEAR:
            near.append(site.quantizer.name)
    weights = [site for site in simulator.stored if site.quantizer.role == "weight"]
    missing = [site for site in weights if site not in simulator.float_weights]
    if 2 * len(missing) > len(weights):
        raise UsageError(
            f"{name!r} is not the float build of {quantized!r}: it has nothing that rounds to "
            f"{len(missing):,} of the {counted(len(weights), 'quantized weight')}, such as "
            f"{missing[0].quantizer.name}. Name a build of the same checkpoint, "
            "or leave the name out"
        )
    if near:
        warn(
            f"{counted(len(near), 'weight')} of {name!r} did not round to the stored integers, but "
            "came close. If quantizing did not adjust them, as GPTQ does, it is another checkpoint "
            f"and the difference counts as harm: {listed(near)}"
        )
    return missing


def _take_own_weights(connection: sa.Connection, simulator: Simulator, stage: Row) -> None:
    """Look in the record itself, which often keeps the float weights as unread parameters."""
    for row in rows_with(connection, s.stage.c.method_id, stage.method_id):
        missing = [site for site in simulator.stored if site not in simulator.float_weights]
        if not missing:
            break
        is_own = row.id == stage.id
        own = simulator.stage if is_own else Stage(connection, row)
        source = FloatWeights(own)
        for site in missing:
            rounded = simulator.stored[site]
            fit, tensor = source.find(rounded)
            if fit == Fit.EXACT and tensor is not None:
                simulator.float_weights[site] = tensor.to(rounded.values.dtype)


def _warn_of_fixed(simulator: Simulator, float_model: str | None) -> None:
    """Name the quantizers that cannot be switched off. Raise if that is all of them."""
    stored = {site.quantizer.id for site in simulator.stored}
    fixed = simulator.unmeasured
    messages = []
    if unknown := [row.name for row in fixed if row.id in stored]:
        why = "whose float values the record lacks; give the float build as a second name"
        if float_model is not None:
            why = f"which nothing in {float_model!r} rounds to"
        messages.append(f"{_some(unknown, 'weight')}, {why}")
    if caches := [row.name for row in fixed if row.role == "cache"]:
        why = "of a KV cache that only later calls read rounded, while each input is a single call"
        messages.append(f"{_some(caches, 'tensor')}, {why}")
    if fused := [row.name for row in fixed if row.id not in stored and row.role != "cache"]:
        why = "whose integers do not go straight from a quantize to a dequantize node"
        messages.append(f"{_some(fused, 'tensor')}, {why}")
    if not simulator.quantizers:
        raise NoDataError(f"no quantizer can be measured: {'; and '.join(messages)}")
    for message in messages:
        warn(f"not ranked, and left out of the error: {message}")


def _some(names: list[str], noun: str) -> str:
    if len(names) == 1:
        return f"the {noun} {names[0]}"
    return f"{counted(len(names), noun)} such as {names[0]}"


def _compare_builds(simulator: Simulator, build: Stage, name: str) -> None:
    """Check on the first input that switching every quantizer off gives the float build."""
    case = next(iter(simulator.inputs))
    own = simulator.reference(0, case)
    # The outputs that were added for integer ones have no counterpart in the float build.
    returned = [output for output in simulator.outputs if output.name.isdigit()]
    if not any(output.is_float for output in returned):
        return
    shapes = [
        (len(each.stored.top_level("input")), len(each.outputs))
        for each in (build, simulator.stage)
    ]
    try:
        if shapes[0] != shapes[1]:
            raise NoDataError("it has other inputs or outputs")
        graph = build.stored.graph
        values = ev.evaluate(graph, build.arguments(case, graph.values), unchanged)
        exact = require_known([values[build.outputs[int(each.name)].position] for each in returned])
        errors = Errors(returned)
        errors.add(own[: len(returned)], exact)
        difference = errors.relative_error
    except NoDataError as error:
        warn(f"only the weights of {name!r} were checked against the quantized build: {error}")
        return
    if difference > _MAX_BUILD_DIFFERENCE:
        warn(
            f"with every ranked quantizer off, the outputs still differ from those of {name!r} by "
            f"{percent(100 * difference)} on the first input, which the error shown leaves out"
        )
