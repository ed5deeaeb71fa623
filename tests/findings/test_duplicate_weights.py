"""Weights that real exports store twice, and the fixes that store them once."""

import pytest

from tests.queries.size.test_size import Tied
from tests.support.exports import build
from tests.support.tied_weights import (
    TABLE_BYTES,
    load,
    size_of,
    tied_head,
    tied_llama,
    two_methods,
)

ONE_PTD = {"kernels_in": "weights", "delegate_in": "weights"}
XNNPACK = ("-X", "--xnnpack-extended-ops")
FOUR_BITS = ("-qmode", "8da4w", "-G", "32")


def found_in(db, files, model="m", **options):
    load(db, files, model, **options)
    return list(db.findings(model).query("kind == 'duplicate_weights'").itertuples())


def assert_fixed(db, finding, before, after):
    """The finding is gone, and the files are smaller by about its amount, or more."""
    assert found_in(db, after, "fixed") == []
    assert size_of(before) - size_of(after) > 0.9 * finding.amount


def test_a_tied_weight_is_stored_again_for_the_delegate(db):
    [found] = found_in(db, tied_head())
    assert (found.amount, found.module) == (TABLE_BYTES, "head")
    assert found.share_pct == pytest.approx(100 * TABLE_BYTES / size_of(tied_head()))
    assert "with the same bytes: for a CPU kernel and for XnnpackBackend" in found.finding
    assert "delegate_external_constants_pass_unlifted" in found.fix
    assert_fixed(db, found, tied_head(), tied_head(**ONE_PTD))


def test_weights_as_the_delegates_inputs_are_stored_once(db):
    [found] = found_in(db, tied_head())
    assert "force_non_static_weights_for_f32_linear=True" in found.fix
    assert_fixed(db, found, tied_head(), tied_head(force_non_static_weights_for_f32_linear=True))


@pytest.mark.parametrize(
    "options", [{"xnnpack": False}, {"is_tied": False}, {"is_tied": False, "bits": (8, 4)}], ids=str
)
def test_a_weight_that_is_stored_once_is_no_finding(db, options):
    assert found_in(db, tied_head(**options)) == []


def test_a_tiny_weight_that_is_stored_twice_is_no_finding(db):
    program = build(Tied).program
    assert found_in(db, {"model.pte": program}) == []
    assert (db.size(by="tensor")["shape"] == "[10, 4]").sum() == 2


@pytest.mark.parametrize(
    ("options", "files"),
    [
        ({"kernels_in": "a"}, ("model.pte", "a.ptd")),
        ({"kernels_in": "a", "delegate_in": "b"}, ("a.ptd", "b.ptd")),
    ],
    ids=str,
)
def test_copies_in_two_files_are_found_without_the_record(db, options, files):
    [found] = found_in(db, tied_head(**options), without=["model.etrecord"])
    assert found.amount == TABLE_BYTES
    assert all(f"in {name}" in found.finding for name in files)


@pytest.mark.parametrize(
    ("bits", "words"),
    [((8, 4), "in different precisions: as int8 for a CPU"), ((4, 4), "packed separately")],
    ids=str,
)
@pytest.mark.parametrize("without", [(), ["model.etrecord"]], ids=str)
def test_a_copy_with_other_bytes_is_said_to_be_one(db, bits, words, without):
    [found] = found_in(db, tied_head(bits=bits), without=without)
    assert found.amount == TABLE_BYTES / 8
    assert words in found.finding
    assert "The bytes differ" in found.finding


def test_quantizing_both_layers_alike_lets_them_share(db):
    before = tied_head(bits=(8, 4))
    [found] = found_in(db, before)
    assert "PerAxis(0)" in found.fix
    assert "one .ptd" in found.fix
    assert_fixed(db, found, before, tied_head(bits=(8, 8), **ONE_PTD))


def test_two_methods_hold_a_filter_in_two_layouts(db):
    before = two_methods("portable", "xnnpack")
    [found] = found_in(db, before)
    assert found.amount == 32 * 32 * 9 * 4
    assert "conv.weight is stored twice, in different layouts" in found.finding
    assert "the same `partitioner`" in found.fix
    assert_fixed(db, found, before, two_methods("xnnpack", "xnnpack"))


@pytest.mark.exhaustive
def test_core_ml_methods_can_share_their_weights(db):
    before = two_methods("DISABLED", "DISABLED")
    [found] = found_in(db, before)
    assert "`POSITIONAL`" in found.fix
    assert_fixed(db, found, before, two_methods("POSITIONAL", "POSITIONAL"))


@pytest.mark.slow
def test_the_llm_exporters_weights_file_holds_one_copy(db):
    [found] = found_in(db, tied_llama(*XNNPACK))
    assert "export.foundation_weights_file=weights.ptd" in found.fix
    assert_fixed(db, found, tied_llama(*XNNPACK), tied_llama(*XNNPACK, weights_file="weights.ptd"))


@pytest.mark.exhaustive
def test_vulkan_shares_an_llms_embedding_once_it_is_quantized_alike(db):
    before = tied_llama("-V", *FOUR_BITS)
    [found] = found_in(db, before)
    assert "-qmode 8da4w -G 32 -E 4,32" in found.fix
    assert_fixed(db, found, before, tied_llama("-V", *FOUR_BITS, "-E", "4,32"))


@pytest.mark.exhaustive
def test_four_bits_for_both_layers_leave_xnnpack_nothing_to_change(db):
    before = tied_llama(*XNNPACK, *FOUR_BITS)
    [found] = found_in(db, before)
    assert "`-qmode 8da4w -G 32 -E 4,32`" in found.fix
    after = tied_llama(*XNNPACK, *FOUR_BITS, "-E", "4,32")
    [left] = found_in(db, after, "fixed")
    assert "A weight of shape [1024, 64]" in left.finding
    assert (found.stake, left.stake) == ("cost", "fact")
    assert size_of(before) - size_of(after) > TABLE_BYTES
