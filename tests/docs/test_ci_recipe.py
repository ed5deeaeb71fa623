"""The CI recipe, run by a shell as it is written."""

import os
import shutil
import subprocess

import pytest

import etdb
from tests.docs.pages import ROOT, code_blocks, read, sections
from tests.support.cases import files
from tests.support.retimed import retimed

[RECIPE] = code_blocks(sections(ROOT / "docs" / "regressions.md")["A CI recipe"], "sh")
NOISE = (1.0, 1.01, 0.99, 1.02, 0.98, 1.0, 1.01, 0.99, 1.0, 1.01, 0.99, 1.0)


def job(folder, commit, base, slowness):
    (folder / "pixel.etdp").write_bytes(
        retimed("renamed_method", tuple(slowness * n for n in NOISE))
    )
    env = os.environ | {"COMMIT": commit, "BASE": base}
    return subprocess.run(["sh", "-e", "-c", RECIPE], cwd=folder, env=env).returncode


@pytest.mark.slow
def test_it_passes_until_a_commit_is_slower_and_keeps_the_report(tmp_path):
    (tmp_path / "build").mkdir()
    for file in files("renamed_method", "model.etrecord", "model.pte"):
        shutil.copy(file, tmp_path / "build")
    assert job(tmp_path, "aaa", "aaa", 1.0) == 0
    assert job(tmp_path, "bbb", "aaa", 1.01) == 0
    assert job(tmp_path, "ccc", "bbb", 1.5) == 1
    assert "fails the 10% gate" in read(tmp_path / "comment.md")
    assert "is slower than in net-bbb" in read(tmp_path / "report.html")
    history = etdb.connect(tmp_path / "history.etdb").history("net-*")
    assert list(history.model) == ["net-aaa", "net-bbb", "net-ccc"]
