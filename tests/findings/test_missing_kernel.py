import re

import pytest
import torch
from executorch.runtime import Runtime

from etdb.values import libraries
from etdb.values.libraries.remedies import REWRITES
from tests.support import missing_kernels
from tests.support.cases import DATA
from tests.support.llm_builds import build_files


def found(db, name=None, kind="missing_kernel"):
    findings = db.findings(name)
    return findings[findings.kind == kind]


def execute(program, inputs):
    return Runtime.get().load_program(program).load_method("forward").execute(inputs)


def first_code(fix):
    return re.search("`(.+?)`", fix)[1]


def test_it_names_the_layer_and_the_line_and_its_fix_makes_the_program_load(db):
    record, program = missing_kernels.histogram()
    inputs = missing_kernels.operands()[:1]
    with pytest.raises(RuntimeError):
        execute(program, inputs)
    db.load(record, program, model="broken")
    first = db.findings("broken").iloc[0]
    assert (first.kind, first.module, first.stake) == ("missing_kernel", "bins", "does_not_run")
    assert first.code == "return torch.bucketize(x, self.edges)"
    assert "aten::bucketize.Tensor_out" in first.finding

    record, program = missing_kernels.histogram(first_code(first.fix))
    assert torch.equal(execute(program, inputs)[0], missing_kernels.Histogram()(*inputs))
    db.load(record, program, model="fixed")
    assert found(db, "fixed").empty


def test_a_program_alone_gives_the_kernel_and_asks_for_the_record(db):
    db.load(missing_kernels.histogram()[1], model="m")
    [finding] = found(db).finding
    assert "Load the ETRecord" in finding


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_each_rewrite_replaces_a_missing_kernel_and_computes_the_same(db):
    calls, operands = missing_kernels.CALLS, missing_kernels.operands()
    db.load(*missing_kernels.lines(tuple(calls.values())), model="broken")
    fixes = {
        re.search(r"aten::(\w+)", row.finding)[1]: first_code(row.fix)
        for row in found(db, "broken").itertuples()
    }
    assert fixes.keys() == calls.keys() == REWRITES.keys()

    record, program = missing_kernels.lines(tuple(fixes[name] for name in calls))
    db.load(record, program, model="fixed")
    assert found(db, "fixed").empty
    outputs = iter(execute(program, operands))
    for name, call in calls.items():
        for wanted in missing_kernels.evaluate(call, *operands):
            actual = next(outputs)
            if name.startswith("rand"):  # Only the values that can be drawn are the same.
                assert actual.shape == wanted.shape
                actual, wanted = actual.unique(), wanted.unique()
            torch.testing.assert_close(actual, wanted, msg=name)


def test_a_custom_operator_is_a_fact_and_no_mistake(db):
    db.load(*missing_kernels.custom(), model="m")
    assert found(db).empty
    [fact] = found(db, kind="custom_kernel").itertuples()
    assert fact.stake == "fact"
    assert "etdb_needs::double.out" in fact.finding


def test_it_is_silent_once_a_run_shows_that_the_application_has_the_kernel(db, monkeypatch):
    monkeypatch.delitem(libraries.kernel_libraries(), "aten::cumsum.out")
    db.load(DATA / "dynamic_shapes" / "model.pte", model="m")
    assert len(found(db)) == 1
    db.load(DATA / "dynamic_shapes", model="m")
    assert found(db).empty
    assert db.needs().attrs["lines"][0].startswith("Use the runtime that made the stored run")


@pytest.mark.sqlite_only
def test_it_is_silent_on_sound_programs(db):
    programs = [path.read_bytes() for path in sorted(DATA.glob("*/model.pte"))]
    programs += [data for name, data in build_files().items() if name.endswith(".pte")]
    for number, program in enumerate(programs):
        db.load(program, model=str(number))
    kernels = db.sql("select distinct library, availability from need where kind = 'kernel'")
    assert set(kernels.availability) == {"standard"}
    assert {"quantized_ops_lib", "custom_ops"} <= set(kernels.library)
    assert found(db, str(len(programs) - 1)).empty
