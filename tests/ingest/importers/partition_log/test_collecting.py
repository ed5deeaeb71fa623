import logging
import subprocess
import sys
from pathlib import Path

import pytest
from executorch.backends.xnnpack.partition import xnnpack_partitioner

import etdb
from etdb.ingest.backends.partitioners import all_partitioners
from tests.support.rejected import Aside, Scaled, Sorted, lower, lowered, tosa, xnnpack

LOGGERS = [name for one in all_partitioners() for name in one.loggers]
ARM = logging.getLogger("executorch.backends.arm.tosa.partitioner")


def reasons_in(db):
    return db.fallbacks().set_index("operator").reason.dropna().to_dict()


def state():
    return [{**vars(logger), "_cache": None} for logger in map(logging.getLogger, LOGGERS)]


def test_xnnpack_is_heard_and_nothing_reaches_the_handlers(db, caplog):
    edge, reasons = lower(xnnpack, record=False, forward=Scaled)
    assert "WhyNoPartition" not in caplog.text
    db.load(edge, reasons)
    assert reasons_in(db) == {
        "aten_add_tensor_1": "Add node doesn't support alpha != 1",
        "aten_pow_tensor_scalar": "only support power == 2, got 3",
    }


@pytest.mark.slow
def test_arm_is_heard_and_the_log_can_be_saved(db, tmp_path):
    made = lowered(tosa, forward=Sorted)
    made.reasons.save(tmp_path / "why.log")
    db.load(made.files, tmp_path / "why.log")
    assert reasons_in(db) == {
        "aten_sort_default": (
            "Not included in BaseTOSASupportList or a registered tosa_support_check"
        )
    }


def test_a_lowering_that_gave_no_reason_still_loads(db):
    made = lowered(xnnpack, forward=Aside)
    db.load(made.files, made.reasons)
    assert reasons_in(db) == {}


def test_renamed_nodes_get_no_reasons(db, caplog):
    edge, reasons = lower(xnnpack, record=False, forward=Scaled)
    db.load(edge.to_executorch(), reasons)
    assert reasons_in(db) == {}
    assert "renames nodes" in caplog.text


def test_every_xnnpack_module_that_gives_reasons_is_listened_to():
    sources = Path(xnnpack_partitioner.__file__).parent.rglob("*.py")
    giving = {path.stem for path in sources if "WhyNoPartition(" in path.read_text()}
    assert giving == {name.rpartition(".")[2] for name in LOGGERS if "xnnpack" in name}


def test_loggers_are_restored_after_an_error():
    before = state()
    with pytest.raises(ZeroDivisionError), etdb.collect_reasons():
        raise ZeroDivisionError
    assert state() == before


def test_listening_to_the_root_logger_neither_collects_nor_shows_the_application_s_logs(caplog):
    caplog.set_level(logging.WARNING)
    caplog.handler.setLevel(logging.NOTSET)
    with etdb.collect_reasons() as reasons:
        logging.getLogger("application").info("chatter")
        logging.root.info("secret")
        logging.root.info("[Vulkan Partitioner] Due to [x]")
        logging.root.warning("loud")
    assert caplog.messages == ["loud"]
    assert str(reasons).splitlines()[1:] == ["[Vulkan Partitioner] Due to [x]"]


def test_levels_that_are_set_meanwhile_hide_no_reason_and_are_kept(caplog):
    caplog.set_level(logging.WARNING, ARM.name)  # To have it restored.
    with etdb.collect_reasons() as reasons:
        ARM.setLevel(logging.ERROR)
        logging.disable()
        try:
            ARM.info("heard")
        finally:
            logging.disable(logging.NOTSET)
    assert (ARM.level, str(reasons).splitlines()[1:]) == (logging.ERROR, ["heard"])


def test_collectors_nest_and_let_through_what_was_shown_before(caplog):
    caplog.set_level(logging.WARNING, ARM.name)  # Importing the partitioner sets it to INFO.
    caplog.handler.setLevel(logging.NOTSET)
    with etdb.collect_reasons() as outer, etdb.collect_reasons() as inner:
        ARM.info("quiet")
        ARM.warning("loud")
    assert caplog.messages == ["loud"]
    assert str(outer).splitlines()[1:] == str(inner).splitlines()[1:] == ["quiet", "loud"]


def test_collecting_imports_neither_torch_nor_executorch():
    code = "import etdb, sys\nwith etdb.collect_reasons(): print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "etdb" in modules
    assert not {"torch", "executorch"} & set(modules)
