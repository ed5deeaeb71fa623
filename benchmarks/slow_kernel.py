"""Measure the error of the time that `slow_kernel` says a fix would save.

Each case plants one fault in ResNet-18, profiles it on XNNPACK, applies the fix and profiles again.
"""

import argparse
import copy
from collections.abc import Callable

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from torch import nn

import etdb
from benchmarks.pretrained import resnet18

LAYER = "layer2.1.conv1"
Pair = tuple[nn.Module, nn.Module]


def computed_weight(conv: nn.Conv2d) -> Pair:
    """XNNPACK takes a convolution only if its weight is a constant."""
    return nn.utils.parametrizations.weight_norm(copy.deepcopy(conv)), conv


def narrow_groups(conv: nn.Conv2d) -> Pair:
    width = conv.in_channels
    narrow, merged = (
        nn.Conv2d(width, width, 3, padding=1, groups=width // channels, bias=False)
        for channels in (2, 16)
    )
    merged.weight.data.zero_()
    for channel in range(width):
        start = channel % 16 // 2 * 2
        merged.weight.data[channel, start : start + 2] = narrow.weight.data[channel]
    x = torch.randn(1, width, 8, 8)
    torch.testing.assert_close(merged(x), narrow(x))
    return narrow, merged


def profile(db: etdb.Database, name: str, layer: nn.Module, iterations: int) -> float:
    model = resnet18()
    model.set_submodule(LAYER, layer.eval())
    exported = torch.export.export(model, (torch.randn(1, 3, 224, 224),))
    edge = to_edge_transform_and_lower(
        exported, partitioner=[XnnpackPartitioner()], generate_etrecord=True
    )
    db.load(edge.to_executorch(), model=name)
    db.run(name, iterations=iterations)
    return float(db.latency(name, by="module").set_index("module").p50_ms[LAYER])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db", help="a new database for the profiles")
    parser.add_argument("--iterations", type=int, default=9)
    args = parser.parse_args()
    db = etdb.connect(args.db)
    faults: list[Callable[[nn.Conv2d], Pair]] = [computed_weight, narrow_groups]
    for fault in faults:
        names = fault.__name__, f"{fault.__name__}-fixed"
        layers = fault(resnet18().get_submodule(LAYER))
        before, after = (
            profile(db, name, layer, args.iterations)
            for name, layer in zip(names, layers, strict=True)
        )
        estimates = [db.findings(name).query("kind == 'slow_kernel'").amount for name in names]
        print(
            f"{fault.__name__}: {LAYER} took {before:.2f} ms and then {after:.2f} ms, saving "
            f"{before - after:.2f} ms; estimated {estimates[0].round(2).tolist()}, "
            f"and after the fix {estimates[1].round(2).tolist()}"
        )


if __name__ == "__main__":
    main()
