"""An export script that knows nothing of etdb, and what it does when it runs by itself."""

import os
import re
import subprocess
import sysconfig
import tempfile
import venv
from pathlib import Path

from tests.support.cache import on_disk

EXPORT = """
import importlib.util, logging, pathlib, sys
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.recipes.xnnpack_recipe_types import XNNPackRecipeType
from executorch.exir import to_edge, to_edge_transform_and_lower
from executorch.export import ExportRecipe, export

logging.basicConfig(level=logging.INFO, format="%(name)s %(message)s", force=True)
print("etdb:", importlib.util.find_spec("etdb"), [name for name in sys.modules if "etdb" in name])

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.linear(x).softmax(0)

class Broken(XnnpackPartitioner):
    def partition(self, program):
        raise RuntimeError("out of registers")

torch.manual_seed(0)
net, inputs = Net().eval(), (torch.randn(2, 4),)
program = lambda: torch.export.export(net, inputs)
edge = to_edge_transform_and_lower(program(), partitioner=[XnnpackPartitioner()])
pathlib.Path("lowered.pte").write_bytes(edge.to_executorch().buffer)
to_edge(program()).to_executorch().save("portable.pte")
recipe = ExportRecipe.get_recipe(XNNPackRecipeType.PT2E_INT8_STATIC_PER_CHANNEL)
export(net, [inputs], recipe).save_to_pte("int8")
print(torch.rand(1))
to_edge_transform_and_lower(program(), partitioner=[Broken()])
"""


def run_export(folder, *before):
    """Run EXPORT through a shell script, in a Python that has ExecuTorch but not etdb."""
    venv.create(folder / "venv", symlinks=True)
    [packages] = folder.glob("venv/lib/*/site-packages")
    (packages / "outer.pth").write_text(sysconfig.get_path("purelib"))
    work = folder / "work"
    work.mkdir()
    (work / "script.py").write_text(EXPORT)
    (work / "export.sh").write_text("exec ../venv/bin/python -B -m script\n")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [*before, "sh", "export.sh"], cwd=work, env=env, capture_output=True, text=True
    )
    # Torch's own log lines begin with the time and the process's id.
    said = re.sub(r"(?m)^[WI]\d{4} \S+ \d+ ", "", done.stderr).replace(str(folder), "")
    return done.returncode, done.stdout, said, {f.name: f.read_bytes() for f in work.iterdir()}


@on_disk
def plain_export():
    with tempfile.TemporaryDirectory() as folder:
        return run_export(Path(folder).resolve())
