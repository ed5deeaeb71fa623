"""`check --operators`, against the lists that ExecuTorch's own tools write and read."""

import json
import re
from importlib.metadata import distribution

import pytest
import yaml
from executorch.codegen.parse import parse_from_yaml
from executorch.codegen.tools.gen_oplist import gen_oplist
from executorch.codegen.tools.gen_selected_op_variants import write_selected_op_variants
from torchgen.gen import LineLoader
from torchgen.selective_build.selector import SelectiveBuilder

import etdb
from etdb.queries.check.operator_lists import read_operator_list
from tests.support import missing_kernels
from tests.support.cases import DATA
from tests.support.llm_builds import build_files

KERNELS = distribution("executorch").locate_file("executorch/kernels")
PORTABLE, QUANTIZED = KERNELS / "portable/functions.yaml", KERNELS / "quantized/quantized.yaml"
DYNAMIC = DATA / "dynamic_shapes" / "model.pte"
CUMSUM, NORM = "aten::cumsum.out", "aten::native_layer_norm.out"


@pytest.fixture
def selection(tmp_path):
    def write(**arguments):
        gen_oplist(tmp_path / "selected_operators.yaml", **arguments)
        return tmp_path / "selected_operators.yaml"

    return write


@pytest.fixture
def text_file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "operators.txt").write_bytes(text.encode(encoding))
        return tmp_path / "operators.txt"

    return write


def verdict(db, *files, **options):
    """Return whether the gate passes, and what it found and warned of."""
    try:
        table = db.check(operators=files, **options)
    except etdb.CheckError as error:
        table = error.results
    return table.passed[0], " ".join([table.found[0], *table.attrs["warnings"]])


def generator_registers(path, kernel):
    selector = SelectiveBuilder.from_yaml_path(str(path))
    keys = selector.et_get_selected_kernels(kernel, ["default"])
    return selector.is_root_operator(kernel) and bool(keys)


def test_the_command_fails_on_another_models_list_and_passes_on_its_own(run, selection):
    run("load", "m.etdb", DYNAMIC, "--model", "m")
    own = run("check", "m.etdb", "--operators", selection(model_file_path=str(DYNAMIC)))
    assert "XnnpackBackend" in own.stdout
    other = selection(model_file_path=str(DATA / "control_flow" / "model.pte"))
    assert NORM in run("check", "m.etdb", "--operators", other, status=1).stdout


@pytest.mark.parametrize("case", ["control_flow", "multi_method", "multi_output_half"])
def test_a_program_passes_on_its_own_list_without_a_warning(db, selection, case):
    program = DATA / case / "model.pte"
    db.load(program, model="m")
    assert not db.check(operators=selection(model_file_path=str(program))).attrs["warnings"]


@pytest.mark.parametrize(
    ("name", "passes"), [(CUMSUM, True), ("aten::cumsum", False), ("cumsum.out", False)]
)
def test_a_name_selects_only_with_its_namespace_and_overload(
    db, selection, text_file, name, passes
):
    db.load(DYNAMIC, model="m")
    generated = selection(root_ops=f"{NORM},{name}")
    assert generator_registers(generated, CUMSUM) == passes
    for file in (generated, text_file(f"{NORM},{name}")):
        passed, found = verdict(db, file)
        assert passed == passes
        assert (f"the list's {name} does not select it" in found) != passes


@pytest.mark.parametrize("has_keys", [True, False])
@pytest.mark.parametrize(
    "operators",
    [
        {"aten::cumsum": {"include_all_overloads": True}},
        {"aten::cumsum": {"include_all_overloads": False}},
        {CUMSUM: {"is_root_operator": False}},
        {CUMSUM: {}},
    ],
)
def test_a_selection_is_read_as_the_generator_reads_it(text_file, operators, has_keys):
    keys = {CUMSUM: ["default"]} if has_keys else {}
    file = text_file(yaml.safe_dump({"operators": operators, "et_kernel_metadata": keys}))
    assert (CUMSUM in read_operator_list(file).selected) == generator_registers(file, CUMSUM)


@pytest.mark.parametrize("keys", [["Int"], ["Int", "Float"], ["v1/6;0|6;0"], []])
def test_dtypes_are_judged_as_the_generated_header_does(db, selection, tmp_path, keys):
    db.load(DYNAMIC, model="m")
    file = selection(ops_dict=json.dumps({CUMSUM: keys, NORM: []}))
    write_selected_op_variants(str(file), str(tmp_path))
    header = (tmp_path / "selected_op_variants.h").read_text()
    condition = re.search(r'"cumsum.out"\) == 0\)\s+&& \((.*?)\)', header)[1]
    passed, found = verdict(db, file)
    assert passed == (condition == "true" or "::Float" in condition)
    assert (f"{CUMSUM} for float32" in found) != passed
    assert ("in other dim orders" in found) == (keys == ["v1/6;0|6;0"])


def test_selecting_a_kernel_that_no_library_has_does_not_pass(db, selection, text_file, tmp_path):
    program = tmp_path / "model.pte"
    program.write_bytes(missing_kernels.histogram()[1])
    db.load(program, model="m")
    for arguments in ({"model_file_path": str(program)}, {"include_all_operators": True}):
        passed, found = verdict(db, selection(**arguments))
        assert not passed
        assert found.startswith("1 of 2 kernels lacking: aten::bucketize.Tensor_out (no library")
    own = text_file("- op: bucketize.Tensor_out\n  kernels:\n  - kernel_name: my::bucketize\n")
    assert verdict(db, PORTABLE, own)[0]


def test_each_library_of_a_build_has_its_own_file(db, selection):
    db.load(DATA / "arm_cnn_u55" / "model.pte", model="m")
    passed, found = verdict(db, PORTABLE)
    assert not passed
    assert "quantize_per_tensor.out (of quantized_ops_lib)" in found
    passed, found = verdict(db, PORTABLE, QUANTIZED)
    assert passed
    assert "EthosUBackend went unchecked" in found
    passed, found = verdict(db, selection(include_all_operators=True))
    assert passed
    assert "they need quantized_ops_lib" in found


def test_a_kernel_that_registers_itself_must_be_named(db, selection, text_file):
    db.load(build_files()["after/model.pte"], model="m")
    everything = selection(include_all_operators=True)
    passed, found = verdict(db, everything)
    assert not passed
    assert "custom_ops registers it by itself" in found
    own = db.needs().query("library == 'custom_ops'")["name"]
    assert verdict(db, everything, text_file("\n".join(own)))[0]


@pytest.mark.parametrize(("dtypes", "passes"), [("Float, Int", True), ("Int", False)])
def test_a_specialized_kernel_takes_only_its_keys(db, text_file, dtypes, passes):
    db.load(DYNAMIC, model="m")
    text = f"""
- op: native_layer_norm.out
- op: cumsum.out
  type_alias: {{T: [{dtypes}]}}
  dim_order_alias: {{D: [0, 1]}}
  kernels:
    - arg_meta: {{self: [T, D], out: [T, D], result: [T, D]}}
      kernel_name: my::cumsum
"""
    wanted = {key.to_native_string() for key in parse_from_yaml(yaml.load(text, LineLoader)[1])}
    assert set(read_operator_list(text_file(text)).defined[CUMSUM]) == wanted
    assert verdict(db, text_file(text))[0] == passes


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"{CUMSUM}\r\n{NORM}\r\n", "utf-16"),
        (f"# Kernels\n\n {CUMSUM}, # sums\n\t{NORM},\n", "utf-8-sig"),
        (f'-DEXECUTORCH_SELECT_OPS_LIST="{CUMSUM},{NORM}"', "utf-8"),
        (f"EXECUTORCH_SELECT_OPS_LIST:STRING={CUMSUM} {NORM}", "utf-8"),
        (json.dumps([CUMSUM, NORM]), "utf-8"),
        (f"- {CUMSUM}\n- {NORM}\n", "utf-8"),
    ],
)
def test_names_are_read_however_they_are_typed(text_file, text, encoding):
    assert list(read_operator_list(text_file(text, encoding)).selected) == [CUMSUM, NORM]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Nothing\n", "is empty"),
        ("operators: [\n", "line 2"),
        ("operators: 3", r"\$.operators"),
        ("model: mv2", "is not a list of operators"),
        ("aten::add.out aten:mul", "'aten:mul' is not the name"),
        ("- kernels: []", "neither `op` nor `func`"),
        ("- op: a\n  kernels: [{arg_meta: {x: [T, D]}}]", "no alias"),
        ("!!python/object/apply:os.getcwd []", "line 1"),
        ("[" * 600, "nested more than 16 deep"),
        ("\0\1\2", "is not a list of operators"),
        ("operators:\n\taten::add.out: {}", r"line 2.*'\\t'"),
        (
            f"- op: a\n  type_alias: {{T: &all {['Int'] * 801}, U: *all}}\n"
            "  kernels: [{arg_meta: {x: [T, D], y: [U, D]}}]",
            "over 1,000,000 numbers",
        ),
    ],
    ids=range(12),
)
def test_a_bad_list_is_an_error_that_names_the_file(text_file, text, cause):
    with pytest.raises(etdb.InputError, match=f"operators.txt.*{cause}"):
        read_operator_list(text_file(text))


def test_it_does_not_pass_without_a_program_or_a_file(db, tmp_path):
    db.load(DATA / "dynamic_shapes" / "model.etrecord", model="m")
    assert verdict(db, PORTABLE) == (
        False,
        "unknown kernels: model 'm' has no program; load its .pte",
    )
    with pytest.raises(etdb.InputError, match="cannot be read"):
        db.check(operators=tmp_path / "absent.yaml")
