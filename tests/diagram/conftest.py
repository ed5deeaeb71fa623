from functools import cache

import pytest

import etdb
from tests.diagram.drawing import draw
from tests.support.cases import DATA, files

VULKAN = "backends/vulkan"


@pytest.fixture(scope="package")
def stored(tmp_path_factory):
    """A database of several kinds of model. Tests share it, so they only read it."""
    with etdb.connect(tmp_path_factory.mktemp("diagrams") / "a.etdb") as db:
        db.load(*files("cnn_xnnpack"), model="cnn")
        db.load(*files("control_flow"), model="branches")
        db.load(*files("multi_method"), model="methods")
        db.load(*files("llm", "model.etrecord", "model.pte", "chat.etdp"), model="llm")
        db.load(*files(f"{VULKAN}/llama"), model="vulkan")
        db.load(*files("arm_cnn_u55", "model.etrecord", "model.pte", "extra"), model="vela")
        db.load(*files("cnn_xnnpack", "model.pte", "run.etdp"), model="program")
        db.load(*files("llm", "model.pte"), model="llm_program")
        db.load(*files("control_flow", "model.pte"), model="jumps")
        db.load(*files("cnn_xnnpack", "model.pt2"), model="graph")
        db.load((DATA / "cnn_xnnpack" / "run.etdp").read_bytes(), model="dump")
        yield db


@pytest.fixture(scope="package")
def drawn(stored):
    """Return the diagrams of a stored model."""
    return cache(lambda model: draw(stored, model))
