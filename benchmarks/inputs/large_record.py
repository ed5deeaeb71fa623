"""Write a real ETRecord of a model that has 2 GB of weights."""

import sys
from pathlib import Path

import torch
from executorch.exir import to_edge_transform_and_lower

WIDTH, LAYERS = 4096, 30


def main(path: Path) -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)))
    exported = torch.export.export(model.eval(), (torch.randn(1, WIDTH),))
    program = to_edge_transform_and_lower(exported, generate_etrecord=True).to_executorch()
    draft = path.with_suffix(".draft")
    program.get_etrecord().save(str(draft))
    draft.replace(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
