import json
import subprocess
import sys
from collections import Counter

import pytest
from executorch.codegen.tools import gen_oplist
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.schema import KernelCall
from executorch.runtime import Runtime

import etdb
from etdb.queries.needs.headline import headline
from tests.support import missing_kernels
from tests.support.cases import DATA
from tests.support.llm_builds import build_files
from tests.support.tied_weights import tied_head


def lines(db, **options):
    return db.needs(**options).attrs["lines"]


def test_the_first_line_says_what_to_link(run):
    run("load", "m.etdb", DATA / "dynamic_shapes", "--model", "m")
    printed = run("needs", "m.etdb").stdout
    assert printed.splitlines()[0] == (
        "Link executorch, portable_ops_lib and xnnpack_backend: in ExecuTorch 1.5.1, nothing that "
        "the program calls is missing."
    )
    assert "aten::cumsum.out" in printed
    assert "contiguous" in printed
    rows = json.loads(run("needs", "m.etdb", "--format", "json").stdout)
    by_name = {row["name"]: row for row in rows}
    assert by_name["aten::native_layer_norm.out"]["module"] == "norm"
    assert by_name["aten::sym_size.int"]["library"] == "executorch"
    assert (by_name["XnnpackBackend"]["kind"], by_name["XnnpackBackend"]["calls"]) == ("backend", 2)


def test_a_missing_kernel_comes_first_with_its_layer_and_line(db):
    db.load(*missing_kernels.histogram(), model="m")
    first = db.needs().iloc[0]
    assert (first["name"], first.availability) == ("aten::bucketize.Tensor_out", "missing")
    assert (first["dtypes"], first.module) == ("float32, int64", "bins")
    assert lines(db)[0].startswith(
        f"Replace or implement aten::bucketize.Tensor_out (bins at {first.source}): no library of "
    )
    assert lines(db)[-1] == "For the rest, link executorch and portable_ops_lib."


@pytest.mark.parametrize("case", ["control_flow", "multi_method", "multi_output_half"])
def test_kernels_keys_and_counts_are_those_of_executorchs_tools(db, case):
    path = DATA / case / "model.pte"
    db.load(path, model="m")
    kernels = db.needs().query("kind == 'kernel'")
    keys = {
        (row["name"], key)
        for row in kernels.dropna(subset="kernel_keys").to_dict("records")
        for key in row["kernel_keys"].split()
    }
    wanted = gen_oplist._get_kernel_metadata_for_model(str(path))
    assert keys == {(name, key) for name in wanted for key in wanted[name] if key != "v1"}
    calls = Counter()
    for plan in deserialize_pte_binary(path.read_bytes()).program.execution_plan:
        for step in plan.chains[0].instructions:
            if isinstance(step.instr_args, KernelCall):
                op = plan.operators[step.instr_args.op_index]
                calls[plan.name, f"{op.name}.{op.overload}".rstrip(".")] += 1
    assert kernels.set_index(["method", "name"]).calls.to_dict() == calls


def test_a_custom_operator_needs_its_authors_kernel(db):
    db.load(missing_kernels.custom()[1], model="m")
    assert lines(db)[0].startswith("Link your own kernel for etdb_needs::double.out, which is a")
    assert db.needs().availability.tolist() == ["custom", "standard"]


@pytest.mark.parametrize(
    ("case", "start"),
    [
        ("arm_cnn_u55", "Link executorch, executorch_delegate_ethos_u, portable_ops_lib and quant"),
        ("arm_select_tosa_int", "Lower the model for a device's backend"),
        ("addmul_demo", "Find the library that has BackendWithCompilerDemo"),
    ],
)
def test_a_backend_has_a_library_or_no_runtime_or_is_unknown(db, case, start):
    db.load(DATA / case / "model.pte", model="m")
    assert lines(db)[0].startswith(start)


def test_an_llm_needs_its_custom_kernels_and_no_constant_method_is_listed(db):
    db.load(build_files()["after/model.pte"], model="m")
    options = db.needs(by="library").set_index("library").build_option
    assert options["custom_ops"] == "EXECUTORCH_BUILD_KERNELS_LLM"
    assert set(db.needs(by="input").method) == {"forward"}


def test_weights_outside_the_program_are_needed_whether_or_not_they_are_loaded(db):
    db.load(DATA / "external_weights" / "model.pte", model="m")
    [absent] = db.needs(by="file").itertuples()
    assert not absent.is_loaded
    assert f"{absent.weights} weights that no loaded file holds" in lines(db)[1]
    assert "extension_flat_tensor" in lines(db)[0]

    ptd = DATA / "external_weights" / "model.ptd"
    db.load(ptd, model="m")
    [loaded] = db.needs(by="file").itertuples()
    assert (loaded.file, loaded.weights) == ("model.ptd", absent.weights)
    assert loaded.bytes == ptd.stat().st_size


def test_kernels_and_a_delegate_may_each_need_a_file(db):
    files = tied_head(kernels_in="kernels", delegate_in="delegate")
    db.load(files["model.pte"], files["kernels.ptd"], model="m")
    assert db.needs(by="file").is_loaded.tolist() == [False, True]
    db.load(files["delegate.ptd"], model="m")
    sizes = [len(files["kernels.ptd"]), len(files["delegate.ptd"])]
    assert db.needs(by="file").bytes.tolist() == sizes


def test_weights_that_a_delegate_finds_in_the_program_need_no_file(db):
    db.load(DATA / "cnn_xnnpack" / "model.pte", model="m")
    assert len(db.sql("select 1 from byte_use where delegate_id > 0 and data_key <> ''"))
    assert db.needs(by="file").empty


def test_many_outputs_that_need_memory_are_counted_by_method():
    outputs = [("decode", n) for n in range(30)] + [("encode", 0), ("encode", 2)]
    rows = [
        {"kind": "output", "memory": "application", "method": method, "position": position}
        for method, position in outputs
    ]
    assert (
        "for 30 outputs of decode and outputs 0 and 2 of encode:" in headline([], [], rows, ())[-1]
    )


def test_layouts_and_memory_of_inputs_and_outputs(db):
    record, program = missing_kernels.unplanned()
    db.load(record, program, model="m")
    rows = db.needs(by="input")
    inputs, outputs = rows[rows.kind == "input"], rows[rows.kind == "output"]
    assert inputs[["name", "layout", "memory"]].to_numpy().tolist() == [
        ["image", "channels last", "application"],
        ["total", "contiguous", "application"],
    ]
    assert set(outputs.memory) == {"application", "input", "constant"}
    meta = Runtime.get().load_program(program).metadata("forward")
    planned = [meta.output_tensor_meta(i).is_memory_planned() for i in range(meta.num_outputs())]
    assert outputs.memory.isin(["planned", "constant"]).tolist() == planned
    assert "Pass input 0 of forward in the layout channels last, and not contiguous." in lines(db)
    assert "`set_output_data_ptr`" in lines(db)[-1]


def test_bounds_come_from_the_program_and_ranges_from_the_record(db):
    db.load(DATA / "dynamic_shapes" / "model.pte", model="m")
    assert db.needs(by="input").bounds[0] == "at most [1, 64, 16]"
    db.load(DATA / "dynamic_shapes" / "model.etrecord", model="m")
    assert db.needs(by="input").bounds[0] == "at most [1, 64, 16]; s27 from 2 to 64"


def test_one_method_can_be_chosen(db):
    db.load(DATA / "multi_method" / "model.pte", model="m")
    for by in ("kernel", "input"):
        assert set(db.needs(by=by, method="encode").method) == {"encode"}
    with pytest.raises(etdb.UsageError, match="decode"):
        db.needs(method="other")


def test_without_a_program_it_says_what_to_load(db):
    db.load(DATA / "dynamic_shapes" / "model.etrecord", model="m")
    with pytest.raises(etdb.NoDataError, match=r"load its \.pte"):
        db.needs()


@pytest.mark.slow
def test_it_imports_no_torch():
    code = (
        "import sys, etdb; db = etdb.connect(':memory:'); db.load(sys.argv[1]); db.needs();"
        "assert not {'torch', 'executorch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, DATA / "control_flow" / "model.pte"], check=True)
