"""Export, quantize and lower a module as an `ExportRecipe` says.

ExecuTorch's own session does the lowering. Its earlier stages export twice for each recipe, take no
keyword inputs, and quantize without the dynamic shapes, so those steps are done here.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from typing import Any, NamedTuple

import torch
from executorch.export import ExportSession, StageType
from executorch.export.stages import PipelineArtifact, QuantizeStage, SourceTransformStage
from torch.export import ExportedProgram
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import ComposableQuantizer

from etdb.errors import UsageError
from etdb.ingest.importers.partition_log.collecting import collect_reasons
from etdb.profiling.calibration import in_batches, is_only_example
from etdb.profiling.eager import EagerModel, Sample

METHOD = "forward"
#: Announces a step, such as "lowering", and hides what ExecuTorch prints during it.
Step = Callable[[str], AbstractContextManager[None]]

_BEFORE_LOWERING = (StageType.SOURCE_TRANSFORM, StageType.QUANTIZE, StageType.TORCH_EXPORT)


class Lowered(NamedTuple):
    manager: Any  # An `ExecutorchProgramManager`, with its ETRecord.
    reasons: bytes  # The partitioners' log.
    is_quantized: bool
    is_calibrated_on_example: bool


class Exporter:
    """Lowers one module by any number of recipes, which share its export."""

    def __init__(self, eager: EagerModel, dynamic_shapes: Any, samples: Sequence[Sample]) -> None:
        self._eager, self._dynamic_shapes, self._samples = eager, dynamic_shapes, samples
        self._shared: ExportedProgram | Exception | None = None

    def lower(self, recipe: Any, step: Step) -> Lowered:
        quantization, is_on_example = recipe.quantization_recipe, False
        if quantization and (quantization.ao_quantization_configs or _trains(quantization)):
            with step("quantizing"):
                program = self._export(self._transformed(quantization))
        elif recipe.aten_transform_passes or (quantization and _has_passes(quantization)):
            with step("exporting"):  # Its own, as the user's passes may change it in place.
                program = self._export(self._eager.copy())
        else:
            program = self._shared_export(step)
        if quantization and quantization.quantizers and not _trains(quantization):
            with step("quantizing"):
                module, is_on_example = self._quantize(program, quantization)
                program = self._export(module)
        with step("lowering"), collect_reasons() as reasons:
            for transform in recipe.aten_transform_passes or ():
                program = transform(METHOD, program)
            manager = _lower(program, recipe)
        return Lowered(manager, bytes(reasons), _is_quantized(manager), is_on_example)

    def _export(self, module: torch.nn.Module) -> ExportedProgram:
        args, kwargs = self._eager.example.copy()
        with torch.no_grad():
            return torch.export.export(module, args, kwargs, dynamic_shapes=self._dynamic_shapes)

    def _shared_export(self, step: Step) -> ExportedProgram:
        """Export once. A failure is kept too, since it would take as long to fail again."""
        if isinstance(self._shared, ExportedProgram):
            return self._shared
        with step("exporting"):
            if self._shared is None:
                try:
                    self._shared = self._export(self._eager.copy())
                except Exception as error:
                    self._shared = error
            if isinstance(self._shared, Exception):
                raise self._shared
            return self._shared

    def _transformed(self, quantization: Any) -> torch.nn.Module:
        """Return a copy of the module after torchao's `quantize_`, or training with quantizers."""
        stages = [SourceTransformStage(quantization, in_place=True)]
        stages += [QuantizeStage(quantization)] * _trains(quantization)
        context = {"example_inputs": {METHOD: [self._eager.example.copy().args]}}
        artifact = PipelineArtifact({METHOD: self._eager.copy()}, context)
        for stage in stages:
            stage.run(artifact)
            artifact = stage.get_artifacts()
        module: torch.nn.Module = artifact.data[METHOD]
        return module

    def _quantize(self, program: ExportedProgram, recipe: Any) -> tuple[torch.nn.Module, bool]:
        """Return the quantized module, and whether its ranges come from the example alone."""
        example, quantizers = self._eager.example, recipe.quantizers
        quantizer = quantizers[0] if len(quantizers) == 1 else ComposableQuantizer(quantizers)
        # The guards are a submodule, which the passes of Arm's quantizer refuse.
        module = _apply(recipe.pre_prepare_passes, program.module(check_guards=False))
        module = _apply(recipe.post_prepare_passes, _prepare(module, quantizer))
        needs_data = _observes_activations(module)
        samples: Iterable[Sample] = self._samples if needs_data else [example]
        if recipe.calibration_inputs_fn:
            samples = (Sample(tuple(a), example.kwargs) for a in recipe.calibration_inputs_fn())
        _calibrate(module, program, samples, example)
        module = convert_pt2e(_apply(recipe.pre_convert_passes, module))
        is_on_example = samples is self._samples and is_only_example(self._samples, example)
        return _apply(recipe.post_convert_passes, module), is_on_example


def _is_quantized(manager: Any) -> bool:
    """Look in the edge graph, as before it a weight of torchao's hides its operators."""
    edge = manager.get_etrecord().edge_dialect_program
    nodes = (edge[METHOD] if isinstance(edge, dict) else edge).graph.nodes
    return any(node.op == "call_function" and "quantize" in str(node.target) for node in nodes)


def _trains(quantization: Any) -> bool:
    return bool(quantization.is_qat and quantization.quantizers)


def _has_passes(quantization: Any) -> bool:
    return any(passes for name, passes in vars(quantization).items() if name.endswith("_passes"))


def _apply(passes: Sequence[Callable[[Any], Any]] | None, module: Any) -> Any:
    for transform in passes or ():
        module = transform(module)
    return module


def _prepare(module: torch.fx.GraphModule, quantizer: Any) -> Any:
    """Call `prepare_pt2e`, hiding arithmetic on integers from it.

    XNNPACK's quantizer makes a float of the number in any `x + 1` or `x * 2`, which breaks indices,
    such as those of a transformer's attention mask. It passes over the overloads for scalars.
    """
    hidden = {
        node: node.target
        for target in (torch.ops.aten.add.Tensor, torch.ops.aten.mul.Tensor)
        for node in module.graph.find_nodes(op="call_function", target=target)
        if isinstance(node.args[1], int) and not node.meta["val"].is_floating_point()
    }
    for node, target in hidden.items():
        node.target = target.overloadpacket.Scalar
    prepared = prepare_pt2e(module, quantizer)
    for node, target in hidden.items():
        node.target = target
    prepared.recompile()
    return prepared


def _observes_activations(prepared: torch.fx.GraphModule) -> bool:
    """Return whether any range depends on the data, which is not so in dynamic quantization."""
    for node in prepared.graph.find_nodes(op="call_module"):
        observer = prepared.get_submodule(node.target)
        is_static = hasattr(observer, "calculate_qparams") and not getattr(
            observer, "is_dynamic", 0
        )
        if is_static and node.args[0].op != "get_attr":
            return True
    return False


def _calibrate(
    prepared: torch.nn.Module, program: ExportedProgram, samples: Iterable[Sample], example: Sample
) -> None:
    """Run the samples, and then restore the state that they changed, which `program` shares."""
    inputs = program.graph_signature.user_inputs
    traced = [node.meta.get("val") for node in program.graph.nodes if node.name in inputs]
    is_fixed = all(isinstance(x.shape[0], int) for x in traced if torch.is_tensor(x) and x.dim())
    state = [
        (x, x.clone())
        for x in (*program.buffers(), *program.constants.values())
        if torch.is_tensor(x)
    ]
    calls = 0
    try:
        with torch.no_grad():
            for number, sample in enumerate(samples):
                for args, kwargs in in_batches(sample.copy(), example, is_fixed):
                    try:
                        prepared(*args, **kwargs)
                    except (RuntimeError, IndexError) as error:
                        raise UsageError(
                            f"the export cannot take calibration item {number}, which may need the "
                            f"example's shapes, or dynamic_shapes=: {error}"
                        ) from error
                    calls += 1
    finally:
        for tensor, saved in state:
            if not torch.equal(tensor, saved):
                tensor.data.copy_(saved)
    if not calls:
        raise UsageError("no calibration item has as large a batch as the example")


def _lower(program: ExportedProgram, recipe: Any) -> Any:
    # Quantized operators that stay outside delegates need their out variants to be registered.
    with suppress(ImportError):
        import_module("executorch.extension.pybindings.portable_lib")
        import_module("executorch.kernels.quantized")
    rest = copy.copy(recipe)
    rest.pipeline_stages = [s for s in recipe.pipeline_stages or () if s not in _BEFORE_LOWERING]
    session = ExportSession(program, export_recipe=rest, generate_etrecord=True)
    session.export()
    return session.get_executorch_program_manager()
