"""Make the export and profile that `etdb demo` loads: etdb/sample/.

The model has two things to find. `backbone.context.conv` has a 7x7 kernel and is far slower than
the other convolutions. XNNPACK does not take the GroupNorm in `backbone.refine.norm`, which runs
on a portable kernel and splits the delegate in two.

Run it in the environment that `make test` creates.
"""

import re
import tempfile
import time
from collections import OrderedDict
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from executorch.runtime import Runtime
from torch import Tensor, nn

ROOT = Path(__file__).resolve().parents[1]
SAMPLE = ROOT / "etdb" / "sample"
ITERATIONS = 30
ATTEMPTS = 40


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2)
        self.act = nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        return self.act(x)


class Refine(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(4, channels)
        self.conv = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        return self.conv(x)


class Head(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.classify = nn.Linear(channels, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.pool(x).flatten(1)
        return self.classify(x)


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvBlock(3, 16, kernel=3, stride=2)
        self.backbone = nn.Sequential(
            OrderedDict(
                context=ConvBlock(16, 16, kernel=7),
                refine=Refine(16),
                shrink=ConvBlock(16, 32, kernel=3, stride=2),
            )
        )
        self.head = Head(32, classes=10)

    def forward(self, image: Tensor) -> Tensor:
        features = self.backbone(self.stem(image))
        return self.head(features)


def shorten_paths(trace: str) -> str:
    """Make a stack trace's paths relative, so that the sample says nothing of who made it."""

    def shorten(match: re.Match[str]) -> str:
        path = Path(match[1]).resolve()
        packages = Path(torch.__file__).resolve().parents[1]
        base = packages if path.is_relative_to(packages) else ROOT
        return f'File "{path.relative_to(base).as_posix()}"'

    return re.sub(r'File "([^"]+)"', shorten, trace)


def export(image: Tensor) -> bytes:
    """Write the record and the program, and return the program."""
    exported = torch.export.export(Classifier().eval(), (image,))
    for node in exported.graph.nodes:
        if trace := node.meta.get("stack_trace"):
            node.meta["stack_trace"] = shorten_paths(trace)
    program = to_edge_transform_and_lower(
        exported, partitioner=[XnnpackPartitioner()], generate_etrecord=True
    ).to_executorch()
    program.get_etrecord().save(str(SAMPLE / "model.etrecord"))
    (SAMPLE / "model.pte").write_bytes(program.buffer)
    return bytes(program.buffer)


def profile(pte: bytes, image: Tensor) -> tuple[float, bytes]:
    """Run the program; return the seconds that this took, and the dump."""
    program = Runtime.get().load_program(pte, enable_etdump=True)
    method = program.load_method("forward")
    start = time.perf_counter()
    for _ in range(ITERATIONS):
        method.execute([image])
    seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "run.etdp")
        program.write_etdump_result_to_file(str(dump), str(Path(folder, "debug.bin")))
        return seconds, dump.read_bytes()


def main() -> None:
    torch.manual_seed(0)
    image = torch.randn(1, 3, 80, 80)
    pte = export(image)
    # One thread, and the fastest of several recordings: the one least disturbed by other work.
    _unsafe_reset_threadpool(1)
    _, dump = min(profile(pte, image) for _ in range(ATTEMPTS))
    (SAMPLE / "run.etdp").write_bytes(dump)


if __name__ == "__main__":
    main()
