"""Make a profiling workload of a given size: model.etrecord, model.pte and run.etdp.

The model is a narrow decoder-style transformer. XNNPACK takes only part of it, so the dump mixes
delegate calls with portable kernels, as a real language model's does.
"""

import argparse
import math
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY, WIDTH, HEADS, TOKENS = 64, 16, 2, 8


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.before_attention = nn.RMSNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.mix = nn.Linear(WIDTH, WIDTH, bias=False)
        self.before_feedforward = nn.RMSNorm(WIDTH)
        self.widen = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.narrow = nn.Linear(2 * WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.before_attention(x)).unflatten(-1, (3 * HEADS, -1)).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(*heads.chunk(3, dim=1), is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        gate, hidden = self.widen(self.before_feedforward(x)).chunk(2, dim=-1)
        return x + self.narrow(functional.silu(gate) * hidden)


def export(folder: Path, layers: int, tokens: Tensor) -> None:
    model = nn.Sequential(
        nn.Embedding(VOCABULARY, WIDTH),
        *(Layer() for _ in range(layers)),
        nn.Linear(WIDTH, VOCABULARY),
    )
    program = to_edge_transform_and_lower(
        torch.export.export(model.eval(), (tokens,)),
        partitioner=[XnnpackPartitioner()],
        generate_etrecord=True,
    ).to_executorch()
    program.get_etrecord().save(str(folder / "model.etrecord"))
    (folder / "model.pte").write_bytes(program.buffer)


def profile(folder: Path, iterations: int, tokens: Tensor) -> None:
    program = Runtime.get().load_program(folder / "model.pte", enable_etdump=True)
    method = program.load_method("forward")
    for _ in range(iterations):
        method.execute([tokens])
    # No debug buffer was asked for, so the second file is not written.
    program.write_etdump_result_to_file(str(folder / "run.etdp"), str(folder / "debug.bin"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=100_000, help="record at least this many")
    parser.add_argument("--layers", type=int, default=8)
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    tokens = torch.randint(VOCABULARY, (1, TOKENS))
    export(args.folder, args.layers, tokens)

    profile(args.folder, 1, tokens)
    trial = deserialize_from_etdump_flatcc((args.folder / "run.etdp").read_bytes())
    events_each = len(trial.run_data[-1].events)
    iterations = math.ceil(args.events / events_each)
    profile(args.folder, iterations, tokens)
    print(f"{args.folder}: {iterations:,} iterations of {events_each:,} events")


if __name__ == "__main__":
    main()
