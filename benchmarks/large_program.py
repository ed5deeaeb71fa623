"""Measure the time and peak memory of loading a 2 GB .pte, in each of three layouts.

Each program is a small real export whose segments were enlarged, in a sparse file. Run it in the
environment that `make test` creates.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import BIN, measure

LIMIT_MIB = 300
LAYERS = 128
ALIGNMENT = 128
LAYOUTS = ("constants", "named_data", "one_blob")


def export(partitioners: list) -> tuple:
    """Return the tables of a stack of linear layers, and the bytes of each segment."""
    import torch
    from executorch.exir import to_edge_transform_and_lower
    from executorch.exir._serialize._flatbuffer_program import _flatbuffer_to_program
    from executorch.exir._serialize._program import _get_extended_header

    model = torch.nn.Sequential(*(torch.nn.Linear(2, 2, bias=False) for _ in range(LAYERS)))
    exported = torch.export.export(model, (torch.randn(1, 2),))
    data = to_edge_transform_and_lower(exported, partitioner=partitioners).to_executorch().buffer
    header = _get_extended_header(data)
    program = _flatbuffer_to_program(data[: header.program_size])
    segments = data[header.segment_base_offset :]
    return program, [segments[s.offset : s.offset + s.size] for s in program.segments]


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def save(path: Path, program, contents: list[bytes], sizes: dict[int, int]) -> None:
    """Write the program with some segments enlarged to `sizes`. The added bytes are sparse."""
    from executorch.exir._serialize._flatbuffer_program import _program_to_flatbuffer
    from executorch.exir._serialize._program import _ExtendedHeader, _insert_flatbuffer_header

    end = 0
    for index, segment in enumerate(program.segments):
        segment.offset, segment.size = aligned(end), sizes.get(index, len(contents[index]))
        end = segment.offset + segment.size
    tables = _program_to_flatbuffer(program).data
    size = len(tables) + ALIGNMENT
    header = _ExtendedHeader(
        program_size=size, segment_base_offset=aligned(size), segment_data_size=end
    )
    with path.open("wb") as file:
        file.write(
            _insert_flatbuffer_header(tables, "ET12", header.to_bytes().ljust(ALIGNMENT, b"\0"))
        )
        for segment, content in zip(program.segments, contents, strict=True):
            file.seek(aligned(size) + segment.offset)
            file.write(content)
        file.truncate(aligned(size) + end)


def generate(folder: Path, total: int) -> None:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    each = aligned(total // LAYERS)
    program, contents = export([])
    for value in program.execution_plan[0].values:
        if getattr(value.val, "data_buffer_idx", 0):
            value.val.sizes = [each // 8, 2]
    constants = program.constant_segment
    constants.offsets = [0, *range(0, LAYERS * each, each)]
    save(folder / "constants.pte", program, contents, {constants.segment_index: LAYERS * each})

    program, contents = export([XnnpackPartitioner()])
    named = {entry.segment_index: each for entry in program.named_data}
    save(folder / "named_data.pte", program, contents, named)
    blob = program.execution_plan[0].delegates[0].processed.index
    save(folder / "one_blob.pte", program, contents, {blob: total})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=2 << 30, help="the size of the weights")
    parser.add_argument("--write-to", type=Path, metavar="DIR", help="only make the programs")
    args = parser.parse_args()
    if args.write_to:
        generate(args.write_to, args.bytes)
        return
    peaks = []
    with tempfile.TemporaryDirectory() as scratch:
        # In another process, because a child's peak memory starts from its parent's.
        options = (f"--bytes={args.bytes}", f"--write-to={scratch}")
        measure(sys.executable, "-m", "benchmarks.large_program", *options)
        for layout in LAYOUTS:
            program, database = Path(scratch, f"{layout}.pte"), Path(scratch, f"{layout}.etdb")
            cost = measure(BIN / "etdb", "load", database, program)
            peaks.append(cost.peak_bytes / 2**20)
            size = program.stat().st_size
            print(f"{layout:10} {size:,} bytes: {cost.seconds:.1f} s, peak {peaks[-1]:.0f} MiB")
    if max(peaks) >= LIMIT_MIB:
        sys.exit(f"a load took {LIMIT_MIB} MiB or more")


if __name__ == "__main__":
    main()
