import json
import random
import zipfile

import pytest
import torch
from executorch.backends.xnnpack.partition.config import AddConfig, MulConfig
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, schema, to_edge, to_edge_transform_and_lower
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.exir.tensor import get_scalar_type

from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.program.dataflow import kernel_dataflow, settle_delegate_calls
from etdb.ingest.importers.program.reader import read_program
from etdb.ingest.records.program import Instruction, Method, ProgramTensor
from tests.support.cases import DATA
from tests.support.damage import Writer, assert_cuts_are_refused, read_mutants

CASES = sorted(path.parent.name for path in DATA.glob("*/model.pte"))
KINDS = {
    schema.KernelCall: "kernel",
    schema.DelegateCall: "delegate",
    schema.MoveCall: "move",
    schema.JumpFalseCall: "jump",
    schema.FreeCall: "free",
}


def program_of(case):
    return read_program(Span.of_file(DATA / case / "model.pte"))


def assert_same_instructions(method, plan):
    calls = [step.instr_args for chain in plan.chains for step in chain.instructions]
    for ours, call in zip(method.instructions, calls, strict=True):
        assert ours.kind == KINDS[type(call)]
        assert ours.delegate == getattr(call, "delegate_index", None)
        assert ours.jump_target == getattr(call, "destination_instruction", None)
        if ours.kind == "kernel":
            operator = plan.operators[call.op_index]
            assert ours.kernel == f"{operator.name}.{operator.overload}".rstrip(".")
        elif ours.kind == "delegate":
            assert [*ours.reads, *ours.writes] == [i for i in call.args if i in method.tensors]
        elif ours.kind == "move" and call.move_from in method.tensors:
            assert (ours.reads, ours.writes) == ((call.move_from,), (call.move_to,))


def assert_same_tensors(method, plan, constants):
    theirs = {i: v.val for i, v in enumerate(plan.values) if isinstance(v.val, schema.Tensor)}
    assert method.tensors.keys() == theirs.keys()
    assert method.scalar_types.keys() == set(range(len(plan.values))) - theirs.keys()
    for index, ours in method.tensors.items():
        their = theirs[index]
        dtype = get_scalar_type(their.scalar_type)
        assert (getattr(torch, ours.dtype), list(ours.shape)) == (dtype, their.sizes)
        assert ours.is_dynamic == (their.shape_dynamism != schema.TensorShapeDynamism.STATIC)
        place = their.allocation_info
        assert ours.arena == (place and place.memory_id)
        assert ours.arena_offset == (place and place.memory_offset)
        extra = their.extra_tensor_info or schema.ExtraTensorInfo()
        assert ours.is_external == (extra.location == schema.TensorDataLocation.EXTERNAL)
        assert ours.qualified_name == extra.fully_qualified_name
        if their.data_buffer_idx and not ours.is_external:
            size = torch.Size(their.sizes).numel() * dtype.itemsize
            assert ours.data.read() == constants[their.data_buffer_idx].storage[:size]
        else:
            assert ours.data is None


@pytest.mark.parametrize("case", CASES)
def test_real_programs_match_upstream(case):
    program = program_of(case)
    file = deserialize_pte_binary(program.data.read())
    for method, plan in zip(program.methods, file.program.execution_plan, strict=True):
        assert (method.name, method.inputs, method.outputs) == (
            plan.name,
            plan.inputs,
            plan.outputs,
        )
        assert method.arena_sizes == plan.non_const_buffer_sizes
        assert_same_instructions(method, plan)
        assert_same_tensors(method, plan, file.program.constant_buffer)
        for ours, their in zip(method.delegates, plan.delegates, strict=True):
            assert ours.backend == their.id
            assert (
                ours.blob.read() == file.program.backend_delegate_data[their.processed.index].data
            )
            assert ours.compile_specs == [(s.key, bytes(s.value)) for s in their.compile_specs]
    named = file.named_data
    entries = named.pte_data if named else {}
    assert {key: data.read() for key, data in program.named_data.items()} == {
        key: named.buffers[entry.buffer_index] for key, entry in entries.items()
    }


def assert_output_counts(program, counts):
    methods = {method.name: method for method in program.methods}
    for name, by_position in counts.items():
        instructions = methods[name].instructions
        assert {at: len(instructions[int(at)].writes) for at in by_position} == by_position


@pytest.mark.parametrize("case", ["addmul_demo", "cnn_xnnpack", "dynamic_shapes", "multi_method"])
def test_delegate_outputs_match_the_record(case):
    with zipfile.ZipFile(DATA / case / "model.etrecord") as record:
        counts = json.loads(record.read("instruction_id_to_num_outs_map"))
    assert any(counts.values())
    assert_output_counts(program_of(case), counts)


class Tangle(torch.nn.Module):
    """A random mix of delegated operators, fallbacks and views, on tensors of one size."""

    def __init__(self, seed):
        super().__init__()
        self.seed = seed

    def forward(self, x, y):
        chance = random.Random(self.seed)
        values = [x, y]
        for _ in range(24):
            a, b = chance.choice(values[-4:]), chance.choice(values)
            if chance.random() < 0.4:
                values.append(torch.erf(a))
            else:
                values.append(a * b.view(a.shape) if a.shape != b.shape else a + b)
            if chance.random() < 0.4:
                values[-1] = values[-1].view(chance.choice([(2, 6), (3, 4), (12,)]))
        return values[-4:]


@pytest.mark.parametrize("seed", [0, 6])  # These put views just before outputs.
@pytest.mark.slow
def test_views_are_not_taken_for_delegate_outputs(seed):
    exported = torch.export.export(Tangle(seed), (torch.ones(2, 6), torch.ones(3, 4)))
    partitioner = XnnpackPartitioner(configs=[AddConfig, MulConfig])  # Leaves the views outside.
    manager = to_edge_transform_and_lower(exported, partitioner=[partitioner]).to_executorch()
    assert manager.instruction_id_to_num_outs_map["forward"]
    program = read_program(Span.of_bytes(bytes(manager.buffer)))
    assert_output_counts(program, manager.instruction_id_to_num_outs_map)


@pytest.mark.parametrize(("outputs", "writes"), [([4], (4,)), ([3, 4], (3, 4)), ([1, 3, 4], (4,))])
def test_a_tensor_at_a_used_address_is_a_view_or_an_output(outputs, writes):
    """Tensor 3 lies where tensor 1 does. It is an output only if it is needed, and 1 is not."""
    offsets = [0, 16, 32, 16, 48]
    tensors = {
        index: ProgramTensor("float32", (4,), arena=1, arena_offset=offset)
        for index, offset in enumerate(offsets)
    }
    call = Instruction("delegate", reads=(2, 3, 4))
    steps = [Instruction("kernel", reads=(n,), writes=(n + 1,)) for n in (0, 1)]
    method = Method("forward", [*steps, call], tensors, [], [0], outputs, {}, [0, 64])
    settle_delegate_calls(method, {2: (2, 3, 4)})
    assert call.writes == writes


@pytest.mark.parametrize(
    ("kernel", "arguments", "reads", "writes"),
    [
        ("aten::add.out", [(1,), (2,), (), (3,), (3,)], (1, 2), (3,)),
        ("aten::add.out", [(1,), (2,), (), (1,), (1,)], (1, 2), (1,)),
        ("aten::topk.values", [(1,), (), (2,), (3,), (2, 3)], (1,), (2, 3)),
        ("aten::split_copy.Tensor_out", [(1,), (), (2, 3), (2, 3)], (1,), (2, 3)),
        ("aten::relu_", [(1,), (1,)], (1,), (1,)),
        ("aten::sym_size.int", [(1,), (), ()], (1,), ()),
        ("executorch_prim::et_view.default", [(1,), (), (2,)], (1,), (2,)),
        ("executorch_prim::et_copy_index.tensor", [(1,), (2,), ()], (1, 2), (1,)),
    ],
)
def test_what_kernels_read_and_write(kernel, arguments, reads, writes):
    assert kernel_dataflow(kernel, arguments) == (reads, writes)


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([3.0, 4.0]))

    def forward(self, x):
        return self.total.add_(x) * x


def test_a_mutable_buffer_has_its_initial_value_and_is_written():
    config = ExecutorchBackendConfig(
        passes=[InitializedMutableBufferPass(["total"])], emit_mutable_buffer_names=True
    )
    manager = to_edge(torch.export.export(Counter(), (torch.ones(2),))).to_executorch(config)
    [method] = read_program(Span.of_bytes(bytes(manager.buffer))).methods
    [(index, total)] = [item for item in method.tensors.items() if item[1].data]
    assert (total.qualified_name, total.arena) == ("total", 1)
    assert total.data.read() == Counter().total.numpy().tobytes()
    assert [step.kernel for step in method.instructions if index in step.writes] == ["aten::copy_"]


def inline_program(constant=1, size=3, blob=0, delegate=0, argument=0):
    """A program as release 0.1 laid it out, with its data inside the flatbuffer."""
    out = Writer()

    def integers(value):
        return out.CreateNumpyVector(torch.tensor([value], dtype=torch.int32).numpy())

    def buffers(*contents):
        return out.offsets([out.table({0: out.CreateByteVector(data)}) for data in contents])

    tensor = out.table({2: integers(size), 5: ("Uint32", constant)})
    call = out.table({0: ("Int32", delegate), 1: integers(argument)})
    plan = {
        2: out.offsets([out.table({0: ("Uint8", 5), 1: tensor})]),
        5: out.offsets([out.table({2: out.offsets([out.table({0: ("Uint8", 2), 1: call})])})]),
        7: out.offsets([out.table({1: out.table({1: ("Uint32", blob)})})]),
    }
    root = {1: out.offsets([out.table(plan)]), 2: buffers(b"", b"abc"), 3: buffers(b"blob")}
    return out.span(root, b"ET12")


def test_inline_constants_and_blobs():
    [method] = read_program(inline_program()).methods
    assert (method.tensors[0].data.read(), method.delegates[0].blob.read()) == (b"abc", b"blob")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"constant": 2}, "constant 2"),
        ({"size": 4}, "a constant ends"),
        ({"size": -1}, "impossible shape"),
        ({"blob": 1}, "blob 1"),
        ({"delegate": -1}, "delegate -1"),
        ({"argument": 1}, "value 1"),
    ],
)
def test_references_to_nothing_are_refused(fault, cause):
    with pytest.raises(FormatError, match=cause):
        read_program(inline_program(**fault))


@pytest.mark.parametrize("case", CASES)
def test_cut_programs_are_refused(case):
    assert_cuts_are_refused(read_program, (DATA / case / "model.pte").read_bytes())


@pytest.mark.parametrize("case", ["control_flow", "multi_method", "multi_output"])
def test_mutated_programs_are_refused_or_consistent(case):
    for program in read_mutants(read_program, (DATA / case / "model.pte").read_bytes()):
        for method in program.methods:
            for step in method.instructions:
                assert {*step.reads, *step.writes} <= method.tensors.keys()
                assert step.delegate is None or 0 <= step.delegate < len(method.delegates)
