"""Measure the error of the time that `slow_kernel` says a fix would save.

Each case plants a fault in ResNet-18, profiles it on XNNPACK, applies the fix and profiles again.
"""

import argparse
import copy
from collections.abc import Callable

import pandas as pd
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from torch import nn

import etdb
from benchmarks.pretrained import resnet18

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


#: Each fault, and the layers that get it.
CASES: dict[Callable[[nn.Conv2d], Pair], list[str]] = {
    computed_weight: ["layer2.1.conv1"],
    narrow_groups: [
        f"layer{stage}.{layer}"
        for stage in (1, 2, 3, 4)
        for layer in ("0.conv2", "1.conv1", "1.conv2")
    ]
    + ["layer1.0.conv1"],
}


def profile(db: etdb.Database, name: str, model: nn.Module, iterations: int) -> pd.Series:
    """Return the median of each layer, also under its folded name."""
    exported = torch.export.export(model.eval(), (torch.randn(1, 3, 224, 224),))
    edge = to_edge_transform_and_lower(
        exported, partitioner=[XnnpackPartitioner()], generate_etrecord=True
    )
    db.load(edge.to_executorch(), model=name)
    db.run(name, iterations=iterations, threads=1)
    rows = pd.concat([db.latency(name, by="module", fold=fold) for fold in (False, True)])
    return rows.drop_duplicates("module").set_index("module").p50_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db", help="a new database for the profiles")
    parser.add_argument("--iterations", type=int, default=9)
    args = parser.parse_args()
    db = etdb.connect(args.db)
    for fault, paths in CASES.items():
        models = {fault.__name__: resnet18(), f"{fault.__name__}-fixed": resnet18()}
        for path in paths:
            layers = fault(models[fault.__name__].get_submodule(path))
            for model, layer in zip(models.values(), layers, strict=True):
                model.set_submodule(path, layer)
        before, after = (profile(db, *each, args.iterations) for each in models.items())
        found, left = (db.findings(name).query("kind == 'slow_kernel'") for name in models)
        print(f"{fault.__name__}: {len(found)} findings, and {len(left)} after the fix")
        for module, estimate in zip(found.module, found.amount, strict=True):
            saved = before[module] - after[module]
            print(
                f"  {module} took {before[module]:.2f} ms; estimated {estimate:.2f} ms, "
                f"saved {saved:.2f} ms ({estimate / saved - 1:+.0%})"
            )


if __name__ == "__main__":
    main()
