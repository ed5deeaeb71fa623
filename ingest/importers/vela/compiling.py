"""Complete an export's estimate, by running the installed Vela on its .tosa files.

An export keeps the reports of only its last partition, and by default none of its layers. A new
report is used only if Vela's output is, byte for byte, what a delegate of the program holds.
"""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from etdb.ingest.backends.arm import ETHOS_U, read_vela_stream
from etdb.ingest.decoding.span import FormatError
from etdb.ingest.importers.vela.files import TOSA, VelaFile, as_estimate, trace
from etdb.ingest.importers.vela.origins import read_debug_xml
from etdb.ingest.importers.vela.tables import read_layers, read_summary
from etdb.ingest.records.program import Delegate, Program
from etdb.ingest.records.vela import Estimate, Partition
from etdb.notes import note, warn
from etdb.store.rows import grouped
from etdb.text.numbers import counted

#: The only options that are taken from a program: those that shape the code. None writes a file.
_OPTION = re.compile(
    r"--(?:(?:accelerator-config|system-config|memory-mode|config|optimise|arena-cache-size"
    r"|tensor-allocator|cpu-tensor-alignment|max-block-dependency|hillclimb-max-iterations"
    r"|cop-format|ignore-ops)[= ][^\s\0-][^\s\0]*"
    r"|disable-(?:chaining|fwd|cascading|buffering|ifm-reuse)|separate-io-regions"
    r"|force-symmetric-int-weights|debug-force-regor)(?!\S)"
)
_REPORTS = ("--output-format=raw", "--verbose-performance", "--enable-debug-db")
_SECONDS_A_PARTITION = 600
_MAX_PROCESSES = 4


class _Stream(NamedTuple):
    """What Vela made of one partition."""

    options: tuple[str, ...]
    commands: bytes
    weights: bytes | None  # None if the program keeps them elsewhere.


class _Compiled(NamedTuple):
    stream: _Stream
    partition: Partition


def complete(estimate: Estimate, files: Sequence[VelaFile], program: Program) -> Estimate:
    """Return an estimate with the layers of more of the program's delegates, or else this one."""
    calls = grouped(
        (stream, (method.name, position))
        for method in program.methods
        for position, step in enumerate(method.instructions)
        if step.delegate is not None and (stream := _stream_of(method.delegates[step.delegate]))
    )
    wanted = sum(map(len, calls.values()))
    detailed = sum(bool(partition.layers) for partition in estimate.partitions)
    graphs = _distinct_graphs(files)
    if detailed >= wanted or not graphs:
        return estimate
    if find_spec("ethosu") is None or find_spec("ethosu.vela") is None:
        note("the estimate is incomplete, and etdb cannot complete it without ethos-u-vela")
        return estimate

    jobs = list(product(graphs, {stream.options for stream in calls}))
    with ThreadPoolExecutor(min(_MAX_PROCESSES, os.cpu_count() or 1)) as pool:
        results = list(pool.map(lambda job: _compile(job[0], job[1], files), jobs))
    compiled = [result for result in results if isinstance(result, _Compiled)]
    partitions = []
    for stream, own in calls.items():
        same = [each.partition for each in compiled if _is_same(each.stream, stream)]
        partitions += [replace(p, compiled_calls=own) for p, _ in zip(cycle(same), own)]
    if len(partitions) < wanted:
        failure = next((result for result in results if isinstance(result, str)), None)
        cause = failure or "their .tosa files are missing, or of another export or version of Vela"
        missing = wanted - len(partitions)
        warn(f"Vela did not reproduce {missing} of {counted(wanted, 'Ethos-U delegate')}: {cause}")
    if len(partitions) <= detailed or len(partitions) < len(estimate.partitions):
        return estimate
    note(f"ran Vela again to estimate the layers of {counted(len(partitions), 'partition')}")
    return as_estimate(partitions)


def _stream_of(delegate: Delegate) -> _Stream | None:
    if delegate.backend != ETHOS_U:
        return None
    try:
        stream = read_vela_stream(delegate.blob)
    except FormatError:
        return None
    blocks = {name: block.data.read() for name, block in stream.items() if not block.is_external}
    flags = dict(delegate.compile_specs).get("compile_flags", b"").decode(errors="replace")
    options = tuple(found[0].replace(" ", "=") for found in _OPTION.finditer(flags))
    if "cmd_data" not in blocks:
        return None
    return _Stream(options, blocks["cmd_data"], blocks.get("weight_data"))


def _is_same(made: _Stream, held: _Stream) -> bool:
    return made._replace(weights=None if held.weights is None else made.weights) == held


def _distinct_graphs(files: Sequence[VelaFile]) -> list[VelaFile]:
    """Return each graph once. The export's out.tosa is a copy of one with a better name."""
    graphs = [file for file in files if file.kind == TOSA]
    in_order = sorted(graphs, key=lambda file: (file.path.stem != "out", file.name))
    return list({file.span.sha256: file for file in in_order}.values())


def _compile(
    graph: VelaFile, options: tuple[str, ...], files: Sequence[VelaFile]
) -> _Compiled | str:
    """Return what Vela makes of a graph, or why it failed."""
    with TemporaryDirectory(prefix="etdb-vela-") as name:
        folder = Path(name)
        (folder / "net.tosa").write_bytes(graph.span.read())
        command = [sys.executable, "-m", "ethosu.vela", *map(_with_full_path, options), *_REPORTS]
        command += ["--output-dir=.", "net.tosa"]
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS_A_PARTITION,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return f"it took over {_SECONDS_A_PARTITION} s on {graph.name}"
        summary = next(folder.glob("net_summary_*.csv"), None)
        if done.returncode or summary is None:
            last_line = (done.stderr.strip() or done.stdout.strip()).rpartition(b"\n")[2]
            return f"it failed on {graph.name}: {last_line[:200].decode(errors='replace')}"
        try:
            partition = read_summary(summary.read_bytes())
            partition.name = graph.path.stem
            partition.layers = read_layers((folder / "net_per-layer.csv").read_bytes())
            trace(partition, graph, read_debug_xml((folder / "net_debug.xml").read_bytes()), files)
            with np.load(folder / "net_vela.npz", allow_pickle=False) as made:
                commands, weights = made["cmd_data"].tobytes(), made["weight_data"].tobytes()
        except (FormatError, OSError, KeyError) as error:
            return f"its output for {graph.name} cannot be read: {error}"
    return _Compiled(_Stream(options, commands, weights), partition)


def _with_full_path(option: str) -> str:
    """Vela runs in another folder, so it needs the whole path of a configuration of the user's."""
    name, _, value = option.partition("=")
    with suppress(OSError):
        if name == "--config" and Path(value).is_file():
            return f"{name}={Path(value).resolve()}"
    return option
