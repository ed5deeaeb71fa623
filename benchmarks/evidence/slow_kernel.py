"""Measure the error of the time that `slow_kernel` says a fix would save.

Three of ResNet-18's convolutions get a weight norm, which keeps them out of XNNPACK. The fix is to
compute their weights before export.
"""

import argparse

import pandas as pd
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from torch import nn

import etdb
from benchmarks.inputs.pretrained import resnet18

LAYERS = ("conv1", "layer2.1.conv1", "layer4.1.conv2")


def profile(db: etdb.Database, name: str, model: nn.Module, iterations: int) -> pd.Series:
    exported = torch.export.export(model, (torch.randn(1, 3, 224, 224),))
    edge = to_edge_transform_and_lower(
        exported, partitioner=[XnnpackPartitioner()], generate_etrecord=True
    )
    db.load(edge.to_executorch(), model=name)
    db.run(name, iterations=iterations)
    return db.latency(name, by="module").set_index("module").p50_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db", help="a new database for the profiles")
    parser.add_argument("--iterations", type=int, default=7)
    args = parser.parse_args()
    db, model = etdb.connect(args.db), resnet18()
    after = profile(db, "fixed", model, args.iterations)
    for path in LAYERS:
        nn.utils.parametrizations.weight_norm(model.get_submodule(path))
    before = profile(db, "slow", model, args.iterations)
    found, left = (db.findings(name).query("kind == 'slow_kernel'") for name in ("slow", "fixed"))
    print(f"{len(found)} findings, and {len(left)} after the fix")
    for module, estimate in zip(found.module, found.amount, strict=True):
        print(
            f"{module} took {before[module]:.2f} ms. Its estimated saving was {estimate:.2f} ms, "
            f"and the fix saved {before[module] - after[module]:.2f} ms."
        )


if __name__ == "__main__":
    main()
