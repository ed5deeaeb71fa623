"""The cache of test inputs: each test copies it into a small checkout, and runs scripts there."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.imports import ROOT

FILES = {
    "sizes.py": "WIDTH = 2\n",
    "models.py": """
from tests.sizes import WIDTH

class Base:
    offset = 0

    def value(self):
        return WIDTH * 10 + self.offset

def scaled(factor):
    class Scaled(Base):
        def value(self):
            return super().value() * factor

    return Scaled
""",
    "derived.py": "from tests.models import Base\n\nclass Derived(Base):\n    pass\n",
    "maker.py": """
import time

from tests.support.cache import on_disk

@on_disk
def make(model, extra=0, seconds=0):
    print("made")
    time.sleep(seconds)
    return model().value() + extra
""",
}
IMPORTS = """
from tests.support import cache
from tests.derived import Derived
from tests.maker import make
from tests.models import scaled
"""
DERIVED = "print(make(Derived))"


class Checkout:
    def __init__(self, root):
        self.root = root
        shutil.copytree(ROOT / "tests/support", root / "tests/support")
        for name, text in {"__init__.py": "", **FILES}.items():
            (root / "tests" / name).write_text(text)

    def edit(self, name, old, new):
        file = self.root / "tests" / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def start(self, script):
        environment = os.environ | {"ETDB_TEST_CACHE": str(self.root.parent / "cache")}
        return subprocess.Popen(
            [sys.executable, "-B", "-c", IMPORTS + script],
            cwd=self.root,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, script):
        return self.start(script).communicate()[0].splitlines()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "checkout")


def test_another_process_in_another_checkout_finds_the_entry(checkout, tmp_path):
    assert checkout.run(DERIVED) == ["made", "20"]
    assert Checkout(tmp_path / "other").run(DERIVED) == ["20"]


@pytest.mark.parametrize(
    ("file", "old", "new", "value"),
    [
        ("derived.py", "pass", "offset = 1", "21"),
        ("models.py", "* 10", "* 11", "22"),
        ("sizes.py", "2", "3", "30"),
        ("maker.py", "+ extra", "+ extra + 4", "24"),
    ],
    ids=["the model", "its base class", "a constant that it imports", "the code that builds it"],
)
def test_a_change_of_source_makes_a_new_entry(checkout, file, old, new, value):
    checkout.run(DERIVED)
    checkout.edit(file, old, new)
    assert checkout.run(DERIVED) == ["made", value]


def test_so_does_another_version_of_a_tool(checkout):
    checkout.run(DERIVED)
    installed = checkout.root / "executorch-99.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: executorch\nVersion: 99\n")
    assert checkout.run(DERIVED) == ["made", "20"]


def test_arguments_and_closed_over_values_are_in_the_key(checkout):
    script = "print(make(scaled(1)), make(scaled(2)), make(scaled(2), extra=1), make(scaled(2)))"
    assert checkout.run(script) == ["made", "made", "made", "20 40 41 40"]


def test_nothing_is_stored_for_a_file_that_was_edited_after_its_import(checkout):
    edit = "import time; time.sleep(0.1); open('tests/sizes.py', 'a').write('WIDTH = 3')\n"
    assert checkout.run(edit + DERIVED) == ["made", "20"]
    assert checkout.run(DERIVED) == ["made", "30"]


def test_of_several_processes_only_one_makes_the_entry(checkout):
    processes = [checkout.start("print(make(Derived, seconds=0.5))") for _ in range(3)]
    lines = [line for process in processes for line in process.communicate()[0].splitlines()]
    assert sorted(lines) == ["20", "20", "20", "made"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("make(object())", "cannot be part of a cache key"),
        ("class Stray: pass\nmake(Stray)", "Stray is not defined in the tests"),
    ],
)
def test_an_argument_whose_changes_would_go_unseen_is_refused(checkout, script, cause):
    assert cause in checkout.run(script)[-1]


def test_code_that_uses_etdb_is_refused(checkout):
    checkout.edit("maker.py", "    print(", "    import etdb\n    print(")
    assert "tests.maker imports etdb" in checkout.run("")[-1]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_real_export_is_reused_without_executorch_until_its_model_changes(checkout):
    script = """
import sys
from tests.support.exports import build
from tests.support.models import SigmoidMlp

made = build(SigmoidMlp, "portable")
print(b"sigmoid" in made.program, b"sigmoid" in made.dump, "executorch" in sys.modules)
"""
    assert checkout.run(script)[-1] == "True True True"
    assert checkout.run(script)[-1] == "True True False"
    checkout.edit("support/models.py", "nn.Sigmoid()", "nn.Tanh()")
    assert checkout.run(script)[-1] == "False False True"
