"""Lay out the children of a group with Graphviz's `dot`, which is given nothing but numbers."""

import json
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

BOX_HEIGHT = 44
#: What stands for the group's border at one end of an edge.
BORDER = -1
_POINTS_PER_INCH = 72
_SCRIPT = Path(__file__).with_name("dot_process.py")
#: After this many failures, the rest of the layouts are not tried.
_MOST_FAILURES = 3
_TIMEOUT_S = 60
#: From this many edges on, `dot` tries less hard.
_MANY_EDGES = 200


class Link(NamedTuple):
    """An edge between two children, or between one and the border."""

    source: int
    target: int
    #: Edges at the border that carry one value have one port, and meet there.
    port: int = 0


class Structure(NamedTuple):
    """All that a layout depends on, so that equal groups share one."""

    widths: tuple[int, ...]
    links: tuple[Link, ...]


class Layout(NamedTuple):
    width: int
    height: int
    #: Each child's left, top, width and height.
    boxes: list[list[int]]
    #: Each link's source, target, and the coordinates of its cubic Bézier path.
    edges: list[tuple[int, int, list[int]]]


def lay_out(structures: Sequence[Structure]) -> list[Layout | str]:
    """Return each structure's layout, or else why it has none."""
    if find_spec("pygraphviz") is None:
        return ["Graphviz is missing; run `pip install pygraphviz`"] * len(structures)
    found: list[Layout | str] = []
    failures = 0
    while len(found) < len(structures):
        waiting = structures[len(found) :]
        outputs, problem = _run_dot([_as_dot(each) for each in waiting])
        found += map(_read, waiting, outputs)
        if len(outputs) < len(waiting):
            failures += 1
            lost = 1 if failures < _MOST_FAILURES else len(structures) - len(found)
            found += [f"Graphviz could not lay this out: {problem}"] * lost
    return found


def _run_dot(sources: list[str]) -> tuple[list[str], str]:
    """Return the layouts up to the first that fails, and what went wrong with that."""
    try:
        done = subprocess.run(
            [sys.executable, str(_SCRIPT)],
            input=json.dumps(sources).encode(),
            capture_output=True,
            timeout=_TIMEOUT_S,
            check=False,
        )
    except subprocess.TimeoutExpired as late:
        output, problem = late.stdout or b"", f"it took over {_TIMEOUT_S} s"
    except OSError as error:
        output, problem = b"", f"its process did not start ({error.strerror})"
    else:
        output, problem = done.stdout, f"it ended with status {done.returncode}"
    *lines, _unfinished = output.split(b"\n")
    return [json.loads(line) for line in lines if line.startswith(b'"graph ')], problem


def _ends(link: Link) -> tuple[str, str]:
    return (
        f"i{link.port}" if link.source == BORDER else f"n{link.source}",
        f"o{link.port}" if link.target == BORDER else f"n{link.target}",
    )


def _as_dot(structure: Structure) -> str:
    ends = [_ends(link) for link in structure.links]
    lines = [
        "digraph { nodesep=0.25; ranksep=0.36; edge [dir=none];",
        f'node [shape=box, fixedsize=true, label="", height={BOX_HEIGHT / _POINTS_PER_INCH}];',
    ]
    if len(ends) >= _MANY_EDGES:
        lines.append("nslimit=2; nslimit1=2; mclimit=0.2;")
    lines += (f"n{n} [width={w / _POINTS_PER_INCH}];" for n, w in enumerate(structure.widths))
    for rank, side, letter in (("source", 0, "i"), ("sink", 1, "o")):
        if ports := dict.fromkeys(pair[side] for pair in ends if pair[side][0] == letter):
            nodes = " ".join(f"{port} [shape=point, width=0.01, height=0.01];" for port in ports)
            lines.append(f"{{ rank={rank}; {nodes} }}")
    lines += (f"{tail} -> {head};" for tail, head in ends)
    return "\n".join([*lines, "}"])


def _read(structure: Structure, plain: str) -> Layout:
    """Read Graphviz's `plain` format, which is in inches from the bottom left."""
    (_, _, width, height), *rows = (line.split() for line in plain.replace("\\\n", "").splitlines())
    right, bottom = (round(float(size) * _POINTS_PER_INCH) for size in (width, height))

    def point(x: str, y: str) -> list[int]:
        return [round(float(x) * _POINTS_PER_INCH), bottom - round(float(y) * _POINTS_PER_INCH)]

    centres = {row[1]: point(row[2], row[3]) for row in rows if row[0] == "node"}
    paths = {
        (row[1], row[2]): [c for i in range(int(row[3])) for c in point(*row[4 + 2 * i :][:2])]
        for row in rows
        if row[0] == "edge"
    }
    boxes = []
    for number, box_width in enumerate(structure.widths):
        x, y = centres[f"n{number}"]
        boxes.append(
            [max(0, x - box_width // 2), max(0, y - BOX_HEIGHT // 2), box_width, BOX_HEIGHT]
        )
    edges = []
    for link in structure.links:
        tail, head = _ends(link)
        # Graphviz leaves out an edge that it cannot route, which would hide a dependency.
        path = paths.get((tail, head)) or centres[tail] * 2 + centres[head] * 2
        if link.source == BORDER:
            path[:2] = centres[tail][0], 0
        if link.target == BORDER:
            path[-2:] = centres[head][0], bottom
        edges.append((link.source, link.target, path))
    return Layout(right, bottom, boxes, edges)
