"""Each fix for a slow kernel, or for a time that cannot be relied on, removes its finding."""

import re

import pytest

import etdb
from tests.findings.fixes import time_models as models
from tests.findings.fixes.change_models import Tower
from tests.ingest.backends.vulkan.recordings import numbered, path, renamed
from tests.support.cases import DATA
from tests.support.exports import build
from tests.support.phased import CHAT
from tests.support.retimed import retimed
from tests.support.stated_times import state_times
from tests.support.work import SOUND_MS, Kernels

pytestmark = pytest.mark.sqlite_only


def fixes(db, *name, **options):
    return db.findings(*name, **options).dropna(subset="fix").set_index("kind").fix


@pytest.mark.exhaustive
def test_delegating_a_slow_kernel(tmp_path):
    """A convolution outside the delegate takes ten seconds, and any in it a usual time."""

    def fixes_for(model):
        made = build(model)
        dump = retimed(made.dump, (1,) * 5, "native_call_convolution", delay=10**10)
        with etdb.Database(tmp_path / f"{model.__name__}.etdb") as db:
            db.load(made.record, made.program, dump, model="m")
            is_outside = "adaptive" in set(db.fallbacks().module)
            state_times(db, SOUND_MS | ({"adaptive": 10_000} if is_outside else {}))
            return db.findings().set_index("kind").fix

    assert "weight" in fixes_for(Kernels)["slow_kernel"]
    assert not {"slow_kernel", "fallback"} & set(fixes_for(models.OwnFilters).index)


def said(db, kind):
    found = db.findings()
    return " ".join(found.finding[found.kind == kind])


def test_loading_the_program_that_links_a_delegate_s_events(db):
    db.load(path("twins", "model.etrecord"), renamed("twins", numbered), model="m")
    assert "VulkanBackend and cannot be tied to a layer" in said(db, "unattributed_time")
    assert db.findings().set_index("kind").fix["unattributed_time"] == "Load the .pte."
    db.load(path("twins", "model.pte"), model="m")
    assert not said(db, "unattributed_time")
    assert said(db, "slowest_layer").startswith("The slowest layer of forward is ")


def test_loading_the_etrecord_that_names_the_layers(db):
    db.load(path("twins", "model.pte"), renamed("twins", numbered), model="m")
    assert not said(db, "slowest_layer")
    assert any(each.endswith("load the ETRecord") for each in db.findings().attrs["unchecked"])
    db.load(path("twins", "model.etrecord"), model="m")
    assert not any("ETRecord" in each for each in db.findings().attrs["unchecked"])
    assert said(db, "slowest_layer").startswith("The slowest layer of forward is ")


def test_loading_the_rest_of_vela_s_files(db):
    case = DATA / "arm_cnn_u55"
    db.load(case / "model.etrecord", case / "model.pte", *case.glob("extra/*/*summary*.csv"))
    assert "the export's intermediate files in one command" in said(db, "slowest_part")
    files = (file for end in ("csv", "xml", "tosa") for file in case.glob(f"extra/*/*.{end}"))
    db.load(case / "model.pte", *files)
    assert not said(db, "slowest_part") + said(db, "unattributed_time")
    assert said(db, "slowest_layer").startswith("The slowest layer of forward is stem:")


def test_choosing_one_kind_of_iteration_or_recording_only_one(db):
    """The dumps are one real iteration, repeated and stretched as inputs of two sizes would."""
    made = build(Tower)
    db.load(made.record, made.program, retimed(made.dump, (1, 50) * 12), model="m", run="mixed")
    fix = fixes(db)["mixed_iterations"]
    chosen = re.search(r'iterations="(.+?)"', fix)[1]
    assert "two kinds" in str(db.latency(by="method").attrs["warnings"])
    assert "two kinds" not in str(db.latency(by="method", iterations=chosen).attrs["warnings"])
    assert "record again with inputs of one size" in fix
    db.load(retimed(made.dump, (50,) * 24), model="m", run="again")
    assert "mixed_iterations" not in fixes(db, "m@again")


def test_recording_an_llm_s_phases_alike(db):
    """Each turn is one real call, stretched for the prefill and repeated for four decode steps."""

    def changes(turns):
        dump = retimed(CHAT[2].read_bytes(), (20, 1, 1, 1, 1) * turns)
        for name in ("base", "new"):
            db.load(*CHAT[:2], dump, model=f"{name}{turns}", prompt_tokens=40)
        found = db.findings(f"new{turns}", baseline=f"base{turns}")
        return found[found.kind == "time_change"].set_index("phase")

    before, after = changes(1), changes(6)
    for phase in ("prefill", "decode"):
        assert "giving one prompt six or more times" in before.fix[phase]
        assert "by no more than the noise" in after.finding[phase]
    assert after.fix.isna().all()
