"""`quantization --by output`, against the real converted module and the float one."""

import math

import pytest
import torch
from torch.nn import functional

from tests.quantization import builds
from tests.quantization.builds import cases, load_chain, relative_error


def test_each_output_has_its_error_and_only_scores_have_top_1_and_kl(db):
    actual, exact = (list(zip(*each, strict=True)) for each in load_chain(db, builds.ManyOutputs))
    frame = db.quantization("quantized", inputs=cases(builds.ManyOutputs), by="output")
    wanted = [relative_error(*pair) for pair in zip(actual[:3], exact[:3], strict=True)]
    assert list(frame["relative_error"][:3]) == pytest.approx(wanted, rel=1e-3)
    assert frame["sqnr_db"][0] == pytest.approx(-20 * math.log10(wanted[0]), abs=0.01)
    assert list(frame["read_as"].fillna("")) == ["logits", "probabilities", "", ""]
    got, reference = (torch.cat(side[0]).double().log_softmax(-1) for side in (actual, exact))
    divergence = functional.kl_div(got, reference, reduction="batchmean", log_target=True)
    assert list(frame["kl_divergence"][:2]) == pytest.approx([float(divergence)] * 2, rel=0.01)
    agreement = 100 * float((got.argmax(-1) == reference.argmax(-1)).double().mean())
    assert 0 < agreement < 100
    assert list(frame["top1_agreement_pct"].fillna(-1)) == [agreement, agreement, -1, agreement]
    assert frame.attrs["relative_error"] == pytest.approx(math.hypot(*wanted) / 3**0.5, rel=1e-3)


def test_a_model_that_returns_only_a_class_is_judged_by_the_scores_behind_it(db):
    load_chain(db, builds.Classifies)
    frame = db.quantization("quantized", inputs=cases(builds.Classifies), by="output")
    assert list(frame["output"]) == ["0", "0 before argmax"]
    assert list(frame["relative_error"].notna()) == [False, True]
    assert frame["top1_agreement_pct"].nunique() == 1


def test_every_case_starts_from_the_exported_buffers(db):
    load_chain(db, builds.Counting)
    case = cases(builds.Counting)[0]
    once, twice = (db.quantization("quantized", inputs=[case] * n, by="output") for n in (1, 2))
    assert list(once["output"]) == ["0"]
    assert twice["relative_error"][0] == pytest.approx(once["relative_error"][0])
