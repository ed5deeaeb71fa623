"""Record one training step with msprobe. Run by benchmarks/msprobe.py, in msprobe's environment.

Arguments: the folder to write, the number of blocks, and the factor for one layer's weight.
"""

import json
import sys
from pathlib import Path

import torch
from msprobe.pytorch import PrecisionDebugger
from torch import nn


class Block(nn.Module):
    """Twenty nodes: four modules and five APIs in each direction, and two of gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.fc1, self.act, self.fc2 = nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.mul(self.fc2(self.act(self.fc1(x))), 0.05) + x


def main(folder: str, blocks: str, factor: str) -> None:
    torch.manual_seed(0)
    model = nn.Sequential(*(Block() for _ in range(int(blocks))))
    model[len(model) // 2].fc2.weight.data *= float(factor)
    x = torch.randn(5, 8, requires_grad=True)
    settings = {"task": "statistics", "dump_path": folder, "level": "mix", "statistics": {}}
    config = Path(f"{folder}.json")
    config.write_text(json.dumps(settings), encoding="utf-8")
    debugger = PrecisionDebugger(config_path=str(config))
    debugger.start(model)
    model(x).mean().backward()
    debugger.stop()
    debugger.step()


if __name__ == "__main__":
    main(*sys.argv[1:])
