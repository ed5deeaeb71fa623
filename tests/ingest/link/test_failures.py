"""A failure is tied to a layer only where its log fits the stored program."""

from itertools import permutations

import pytest

from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.program.reader import read_program
from etdb.notes import collect_notes
from tests.support.cases import DATA, files
from tests.support.failures import build_of, failure_rows, load_failure, log_of, text_of


@pytest.mark.parametrize(
    ("name", "method", "instruction", "module", "code"),
    [
        ("kernel_index", "forward", 1, "place", "self.place(positions)"),
        ("kernel_named", "places", 0, "place", "getattr"),
        ("kernel_temp", "rank", 0, "best", "torch.topk"),
        ("delegate_execute", "add", 0, "join", "x + y"),
        ("missing_kernel", "forward", 1, "bins", "torch.bucketize"),
        ("missing_operators", "forward", 0, "word", "self.word(tokens)"),
        ("excluded_dtype", "scale", 0, "fill", "torch.full"),
    ],
)
def test_a_failure_has_its_instruction_layer_and_line(db, name, method, instruction, module, code):
    row = load_failure(db, name)
    assert (row.method, row.instruction, row.module) == (method, instruction, module)
    assert code in row.code
    assert (bool(row.is_other_build), row.fit_note) == (False, None)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_order_of_the_files_does_not_matter(db, order):
    paths = [*build_of("kernel_index"), log_of("kernel_index")]
    for index in order:
        db.load(paths[index], model="m")
    [row] = failure_rows(db)
    assert (row.module, row.source) == ("place", "/home/dev/gen_mistakes.py:129")


@pytest.mark.parametrize(
    ("name", "old", "new", "why"),
    [
        ("kernel_index", " 0:1 ", " 0:2 ", "instruction 2 of forward is aten::add.out"),
        ("kernel_index", " 0:1 ", " 0:3 ", "forward has only 3 instructions"),
        ("kernel_index", "method forward", "method decode", "the program has no method decode"),
        ("kernel_repeated", " 0:0 ", " 0:9 ", "and no other method fits either"),
        ("delegate_execute", "method add", "method rank", "instruction 0 of rank is aten::topk"),
        ("missing_kernel", "[0]", "[4]", "is kernel 0 of forward, and kernel 4 in the log"),
        ("missing_kernel", "bucketize", "sort", "does not call aten::sort"),
        ("missing_backend", "Xnnpack", "Vulkan", "has no delegate of VulkanBackend"),
        ("input_dtype", "expected Long", "expected Float", "input 1 of forward is int64 [3]"),
        ("input_shape", "shape (3)", "shape (1, 3)", "input 1 of forward is int64 [3]"),
        ("input_shape", "input 1", "input 2", "forward has only 2 inputs"),
        ("input_bound", "method add", "method scale", "input 0 of scale is float32 [4]"),
        ("planned_pool", "offset_bytes (48)", "offset_bytes (480)", "plans 144 bytes in arena 1"),
        ("no_method", "forward", "rank", "does have a method rank"),
    ],
)
def test_a_log_of_another_build_says_so_and_names_no_layer(db, name, old, new, why):
    assert not load_failure(db, name).is_other_build
    with collect_notes() as notes:
        [run] = db.load(text_of(name).replace(old, new).encode(), model="m").runs
    [row] = failure_rows(db, run=run)
    assert row.is_other_build
    assert why in row.fit_note
    assert (row.module, row.source, row.program_needs) == (None, None, None)
    assert any("of another build" in text and why in text for text in notes)


def test_one_failure_that_does_not_fit_unties_the_others(db):
    log = text_of("kernel_index") + text_of("missing_kernel")
    db.load(log.encode(), model="m")
    with collect_notes() as notes:
        db.load(*build_of("kernel_index"), model="m")
    assert [(bool(row.is_other_build), row.module) for row in failure_rows(db)] == [
        (True, None)
    ] * 2
    assert any("of another build" in text for text in notes)


def test_no_layer_is_named_if_several_fit(db):
    row = load_failure(db, "kernel_repeated")
    assert (row.method, row.module, row.source) == (None, None, None)
    assert "fits the methods places and words" in row.fit_note
    row = load_failure(db, "delegate_init", model="cnn")
    assert (row.module, row.fitting_instructions) == (None, 2)
    assert "2 such delegates" in row.fit_note


def test_a_delegate_of_several_layers_blames_none(db):
    log = b"CALL_DELEGATE execute failed at instruction 0: 0x1"
    db.load(*files("cnn_xnnpack")[:2], log, model="m")
    [row] = failure_rows(db)
    assert (row.backend, row.instruction, row.module) == ("XnnpackBackend", 0, None)
    assert "layers" in row.fit_note


def test_the_only_method_that_fits_is_named(db):
    log = b"KernelCall failed at instruction 0:0 in operator aten::topk.values: 0x12"
    db.load(*build_of("kernel_temp"), log, model="m")
    assert [(row.method, row.module) for row in failure_rows(db)] == [("rank", "best")]


def test_a_program_without_its_record_gives_only_the_instruction(db):
    db.load(build_of("missing_kernel")[1], log_of("missing_kernel"), model="m")
    [row] = failure_rows(db)
    assert (row.instruction, row.module, row.fit_note) == (1, None, "its ETRecord is not loaded")


def test_programs_number_their_kernels_in_the_order_of_first_call():
    """A missing operator's index is checked by this rule."""
    from executorch.exir._serialize._program import deserialize_pte_binary

    checked = 0
    for path in [
        *DATA.glob("et*/model.pte"),
        *DATA.glob("llm/model.pte"),
        *DATA.glob("dyn*/*.pte"),
    ]:
        plans = deserialize_pte_binary(path.read_bytes()).program.execution_plan
        for plan, method in zip(plans, read_program(Span.of_file(path)).methods, strict=True):
            called = dict.fromkeys(step.kernel for step in method.instructions if step.kernel)
            assert [f"{op.name}.{op.overload}".rstrip(".") for op in plan.operators] == list(called)
            checked += len(called)
    assert checked > 20
