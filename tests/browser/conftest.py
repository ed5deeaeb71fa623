from importlib.resources import files as packaged

import pytest

import etdb
from tests.support.cases import DATA, files

SAMPLE = str(packaged("etdb") / "sample")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The path of a database that holds the packaged sample. Tests only read it."""
    path = tmp_path_factory.mktemp("browser") / "demo.etdb"
    etdb.connect(path).load(SAMPLE, model="demo")
    return path


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    """The path of a database whose models each lack something, or have something unusual."""
    path = tmp_path_factory.mktemp("browser") / "zoo.etdb"
    db = etdb.connect(path)
    db.load(*files("multi_method"), model="methods")
    db.load(*files("control_flow"), model="branches")
    db.load(*files("cnn_xnnpack"), model="cnn")
    db.load(DATA / "cnn_xnnpack/extra/three_cases.etdp", model="cnn")
    db.load(*files("cnn_xnnpack", "model.pte"), model="program")
    db.load(*files("cnn_xnnpack", "model.etrecord"), model="record")
    db.load(*files("cnn_xnnpack", "run.etdp"), model="dump")
    db.load(*files("control_flow", "model.pt2", "run.etdp"), model="unlinked")
    db.load(*files("console_log", "model.etrecord", "model.pte", "console.log"), model="cycles")
    db.load(DATA / "msprobe/two_steps/target", model="msprobe")
    db.load(DATA / "arm_select_tosa_int", model="tosa")
    return path
