from functools import cache

import pytest
from playwright.sync_api import sync_playwright

import etdb
from tests.report.viewer import Viewer, without_values
from tests.support import programs
from tests.support.cases import DATA, files

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
]


# Not for the whole session: Playwright keeps an event loop running, which other tests would meet.
@pytest.fixture(scope="package")
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=programs.chromium(), args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def view(chromium):
    """Open a report. The test fails if the page makes any request or logs any error."""
    viewers = []

    def view(path, width=1280, dark=False, touch=False):
        viewers.append(Viewer(chromium, path, width, dark, touch))
        return viewers[-1]

    yield view
    for viewer in viewers:
        viewer.page.close()
    assert [problem for viewer in viewers for problem in viewer.problems] == []


@pytest.fixture(scope="package")
def stored(tmp_path_factory):
    """A database of several kinds of model. Tests share it, so they only read it."""
    with etdb.connect(tmp_path_factory.mktemp("private-folder") / "secret-name.etdb") as db:
        db.load(*without_values("cnn_xnnpack"), model="cnn")
        db.load(*without_values("et1.0.1_cnn"), model="old")
        db.load(*files("multi_output"), model="device")
        db.load(*files("multi_method"), model="methods")
        db.load(*files("control_flow"), model="branches")
        db.load(*files("counter_wrap"), model="cycles", time_unit="cycles")
        db.load(*files("addmul_demo", "model.pte"), model="program")
        db.load(*files("addmul_demo", "model.pt2"), model="graph")
        db.load(without_values("dynamic_shapes")[-1], model="dump")
        arm = files("arm_cnn_u55", "model.etrecord", "model.pte", "extra")
        db.load(*arm, model="vela")
        for case in ("two_steps", "md5_mode", "overflow"):
            for side in ("target", "reference"):
                db.load(DATA / "msprobe" / case / side, model=f"{case}_{side}")
        yield db


@pytest.fixture(scope="package")
def report_of(stored, tmp_path_factory):
    """The path of a stored model's report, which is written once for all the tests."""

    @cache
    def report_of(name, baseline=None):
        output = tmp_path_factory.mktemp("report") / "report.html"
        return stored.report(name, baseline=baseline, output=output)

    return report_of
