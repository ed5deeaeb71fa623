import pytest
import torch
from executorch.devtools.bundled_program import schema
from executorch.devtools.bundled_program.serialize import (
    convert_to_flatbuffer,
    deserialize_from_flatbuffer_to_bundled_program,
    serialize_from_bundled_program_to_json,
)
from executorch.exir.scalar_type import ScalarType

from etdb.ingest.decoding.span import FormatError, Span, Tensor
from etdb.ingest.importers.program.bundle import read_bundle
from etdb.values.dtypes import to_array
from tests.support.cases import DATA, expected
from tests.support.damage import Writer, assert_cuts_are_refused, read_mutants

CASES = sorted(path.parent.name for path in DATA.glob("*/model.bpte"))
LEGACY = [case for case in CASES if case.startswith("legacy")]
PROGRAM = (DATA / "multi_method/model.pte").read_bytes()


def bundle_of(case):
    return read_bundle(Span.of_file(DATA / case / "model.bpte"))


def bundled(method, *values):
    case = schema.BundledMethodTestCase([schema.Value(value) for value in values], [])
    program = (DATA / "addmul_demo/model.pte").read_bytes()
    bundle = schema.BundledProgram(2, [schema.BundledMethodTestSuite(method, [case])], program)
    return Span.of_bytes(convert_to_flatbuffer(serialize_from_bundled_program_to_json(bundle)))


@pytest.mark.parametrize("case", [case for case in CASES if case not in LEGACY])
def test_real_bundles_match_upstream(case):
    bundle = bundle_of(case)
    theirs = deserialize_from_flatbuffer_to_bundled_program(
        (DATA / case / "model.bpte").read_bytes()
    )
    assert bundle.program.data.read() == bytes(theirs.program)
    their_cases = [
        (suite.method_name, position, test)
        for suite in theirs.method_test_suites
        for position, test in enumerate(suite.test_cases)
    ]
    for ours, (method, position, test) in zip(bundle.cases, their_cases, strict=True):
        assert (ours.method, ours.position, len(ours.inputs)) == (
            method,
            position,
            len(test.inputs),
        )
        values = ours.inputs + ours.expected_outputs
        for value, their in zip(values, test.inputs + test.expected_outputs, strict=True):
            if isinstance(value, Tensor):
                assert list(value.shape) == their.val.sizes
                nesting = list(their.val.dim_order)
                stored = to_array(bytes(their.val.data), value.dtype)
                array = to_array(value.data.read(), value.dtype).reshape(value.shape)
                assert array.transpose(nesting).tobytes() == stored.tobytes()
            else:
                assert [value] == list(vars(their.val).values())


@pytest.mark.parametrize("case", LEGACY)
def test_legacy_bundles_hold_what_they_were_made_from(case):
    for ours, test in zip(bundle_of(case).cases, expected(case)["test_cases"], strict=True):
        assert (ours.method, ours.position) == (test["method"], test["index"])
        values = ours.inputs + ours.expected_outputs
        for value, fact in zip(values, test["inputs"] + test["expected_outputs"], strict=True):
            if isinstance(value, Tensor):
                assert (value.dtype, list(value.shape)) == (fact["dtype"], fact["shape"])
                assert to_array(value.data.read(), value.dtype).sum() == pytest.approx(fact["sum"])
            else:
                assert repr(value) == repr(fact["value"])


def test_attachments_of_all_five_kinds():
    facts = expected("legacy_bundle_BP04")
    assert [
        (a.method, a.key, repr(a.value)) for a in bundle_of("legacy_bundle_BP04").attachments
    ] == [
        (method, fact["key"], repr(bytes.fromhex(fact["hex"]) if "hex" in fact else fact["value"]))
        for method, group in {None: facts["attachments"], **facts["metadata"]}.items()
        for fact in group
    ]


def bp05(suite_count):
    out = Writer()
    suites = [out.table({0: out.offsets([out.table({})])}) for _ in range(suite_count)]
    return out.span({1: out.offsets(suites), 2: out.CreateByteVector(PROGRAM)}, b"BP05")


def test_unnamed_suites_take_the_programs_methods_in_order():
    bundle = read_bundle(bp05(2))
    assert [case.method for case in bundle.cases] == [m.name for m in bundle.program.methods[:2]]
    with pytest.raises(FormatError, match="refers to method"):
        read_bundle(bp05(20))


def test_channels_last_tensors_come_in_row_major_order():
    tensor = torch.arange(24.0).reshape(1, 2, 3, 4)
    stored = tensor.permute(0, 2, 3, 1).numpy().tobytes()
    value = schema.Tensor(ScalarType.FLOAT, [1, 2, 3, 4], stored, [0, 2, 3, 1])
    [case] = read_bundle(bundled("forward", value)).cases
    assert case.inputs[0].data.read() == tensor.numpy().tobytes()


def test_zero_scalars_keep_their_types():
    span = bundled("forward", schema.Int(0), schema.Bool(False), schema.Double(0.0))
    assert repr(read_bundle(span).cases[0].inputs) == "[0, False, 0.0]"


def test_a_suite_for_a_missing_method_is_refused():
    with pytest.raises(FormatError, match="'decode', which its program lacks"):
        read_bundle(bundled("decode"))


@pytest.mark.parametrize("case", ["multi_method", "et0.4.0_cnn", *LEGACY])
def test_cut_bundles_are_refused(case):
    assert_cuts_are_refused(read_bundle, (DATA / case / "model.bpte").read_bytes())


@pytest.mark.parametrize("case", ["legacy_bundle_BP04", "multi_output"])
def test_mutated_bundles_are_refused_or_consistent(case):
    for bundle in read_mutants(read_bundle, (DATA / case / "model.bpte").read_bytes()):
        assert {test.method for test in bundle.cases} <= {m.name for m in bundle.program.methods}
