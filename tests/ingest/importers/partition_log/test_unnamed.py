"""Vulkan, Core ML and QNN say what a rejected node calls, and not which node it is."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from etdb.ingest.backends.partitioners import partitioner_of
from tests.ingest.importers.partition_log.test_wrapping import FORMATS, parse
from tests.support.cases import DATA
from tests.support.wrapping import COPIES, WRAPS, wrapped

CASES = DATA / "reasons"
SOURCES = Path(find_spec("executorch").submodule_search_locations[0]) / "backends"
BLOCKED = "Vulkan: source nn.Module is in blocklist"
FOR_COPIES = "torch.bool, torch.float16, torch.float32, torch.int32, torch.int64"
WIDE = f"dtype torch.float64 not in {{{FOR_COPIES}}}"
SKIPPED = "QNN: Skipped (in skip_node_id_set or skip_node_op_set)"
REFUSED = "QNN: False (its op builder or the SDK's validation refused it)"
#: Each fallback's module and reason, in graph order.
EXPECTED = {
    "vulkan": [
        ("angle", "Vulkan: no operator implementation"),
        ("blocked", BLOCKED),
        ("blocked", BLOCKED),
        ("wide", f"Vulkan: output {WIDE}"),
        ("wide", "Vulkan: input[0] dtype torch.float64 not in {torch.float16, torch.float32}"),
        ("wide", f"Vulkan: input[0] {WIDE}"),
    ],
    "coreml": [
        ("scaled", "not supported by CoreML with alpha != 1"),
        ("angle", "in skip_ops_for_coreml_delegation"),
        ("acosh", "not supported by CoreML"),
    ],
    "qnn": [("skipped", SKIPPED), ("divided", REFUSED)],
}


def log_of(backend):
    return (CASES / backend / "partitioner.log").read_text()


def fallbacks(db, backend, log):
    db.load(CASES / backend / "model.etrecord", log.encode(), model="m")
    return db.fallbacks()


@pytest.mark.parametrize("backend", EXPECTED)
def test_each_fallback_gets_its_own_reason(db, backend, caplog):
    rows = fallbacks(db, backend, log_of(backend))
    assert list(zip(rows.module, rows.reason, strict=True)) == EXPECTED[backend]
    assert set(rows.reason_basis) == {"logged"}
    assert rows.inferred_reason.isna().all()
    assert "WARNING" not in caplog.text


def test_two_lowerings_in_one_log_leave_it_unsure_which_reason_is_whose(db, caplog):
    rows = fallbacks(db, "qnn", log_of("qnn") * 2)
    assert set(rows.reason) == {
        f"{REFUSED} or {SKIPPED} (unsure which: the log gives each for such an operator)"
    }
    assert set(rows.reason_basis) == {"unsure"}
    assert "the reason is unsure" in caplog.text


def test_one_message_is_not_taken_for_the_reason_of_two_fallbacks(db):
    rows = fallbacks(db, "qnn", "[QNN Partitioner Op Support]: aten.avg_pool2d.default | False\n")
    assert set(rows.reason) == {f"{REFUSED} (unsure: the log rejects 1 of 2 such operators)"}


def test_a_log_of_other_shapes_gives_no_reasons(db):
    rows = fallbacks(db, "vulkan", log_of("vulkan").replace(", 4])", ", 5])"))
    assert rows.reason.isna().all()
    assert "names no node of this model" in rows.attrs["missing_reasons"][0]


def test_a_log_of_other_operators_is_warned_of(db, caplog):
    assert fallbacks(db, "vulkan", log_of("qnn")).reason.isna().all()
    assert "names no node of model 'm'" in caplog.text


def test_an_older_vulkan_names_the_node(db):
    line = "[Vulkan Partitioner] Due to [op args not supported], skipping %aten_tanh_default_1 : [n"
    rows = fallbacks(db, "vulkan", line).dropna(subset="reason")
    assert list(rows.operator) == ["aten_tanh_default_1"]
    assert list(rows.reason) == ["Vulkan: op args not supported"]


@pytest.mark.parametrize(
    ("node", "op", "tensors"),
    [
        ("s0 + 1 = <built-in function add>(s0, 1,  ...)", "add", "->"),
        ("None = aten::_assert_scalar(u0 >= 0, a text,  ...)", "aten._assert_scalar.default", "->"),
        (
            "[torch.int8: torch.Size([Max(1, (s0//2)), 3]), torch.int64: torch.Size([])] = "
            "aten.max.dim([torch.int8: torch.Size([2*s0])], [1, 2],  ...)",
            "aten.max.dim",
            "int8[?] -> int8[?,3] int64[]",
        ),
        ("torch.int8: torch.Size([2]) = aten.tan.default(torch.in", "aten.tan.default", None),
    ],
)
def test_vulkan_s_ways_of_printing_a_node(node, op, tensors):
    [found] = parse(f"[Vulkan Partitioner] Due to [new words], skipping {node}").unnamed
    assert (found.op, found.tensors, found.reason) == (op, tensors, "Vulkan: new words")


@pytest.mark.parametrize("backend", EXPECTED)
def test_prefixes_stamps_and_wrapping_change_nothing(backend):
    lines = log_of(backend).splitlines()[1:]
    expected = parse("\n".join(lines))
    for number, width in enumerate(range(30, 130)):
        form = FORMATS[number % len(FORMATS)]
        text = "".join(f"{form.format(line)}\n" for line in lines)
        how = WRAPS[number % len(WRAPS)], width, COPIES[number // 4 % len(COPIES)]
        assert parse(wrapped(text, *how)) == expected, (form, how)


@pytest.mark.parametrize(
    "line",
    [
        "[Vulkan Partitioner] Due to [no operator implementation], skipping torch.flo",
        "Skipping op for CoreML delegation because it is not supp",
        "[QnnPartitioner] aten.add.Ten",
        "[QnnPartitioner] aten.add.Tensor | Perhaps",
    ],
)
def test_a_message_that_cannot_be_read_is_reported(line):
    log = parse(f"other output\n{line}\n")
    assert (log.unnamed, [doubt[:7] for doubt in log.doubts]) == ([], ["line 2:"])


@pytest.mark.parametrize(
    ("backend", "source"),
    [
        ("VulkanBackend", "vulkan/partitioner/vulkan_partitioner.py"),
        ("CoreMLBackend", "apple/coreml/partition/coreml_partitioner.py"),
        ("QnnBackend", "qualcomm/partition/qnn_partitioner.py"),
    ],
)
def test_the_logger_is_the_one_in_the_partitioner_s_source(backend, source):
    [name] = partitioner_of(backend).loggers
    is_own = name == f"executorch.backends.{source.removesuffix('.py').replace('/', '.')}"
    called = "getLogger(__name__)" if is_own else f'getLogger("{name}")'
    assert called in (SOURCES / source).read_text()
