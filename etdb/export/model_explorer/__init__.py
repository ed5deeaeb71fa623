"""Export a folder for Model Explorer: one file of graphs, and a file for each overlay."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import sqlalchemy as sa

from etdb.diagram.build import diagrams
from etdb.diagram.nodes import Diagram
from etdb.errors import NoDataError
from etdb.export import names_in
from etdb.export.model_explorer.attributes import OVERLAYS, warnings_of
from etdb.export.model_explorer.graph import ExplorerGraph, Json
from etdb.export.model_explorer.overlays import overlays
from etdb.notes import note, warn
from etdb.output.folders import replacing_in
from etdb.output.shell import shell_line
from etdb.overview import Overview
from etdb.text.words import joined


def export(connection: sa.Connection, folder: Path, name: str | None) -> list[Path]:
    graphs: list[Json] = []
    by_file: dict[str, Json] = defaultdict(dict)
    for graph in _graphs(connection, name):
        graphs.append(graph.as_json())
        for stem, overlay in overlays(graph):
            by_file[f"{stem}.json"][graph.name] = overlay
    files = {"graphs.json": {"label": "etdb", "graphs": graphs}, **by_file}
    with replacing_in(folder) as draft_of:
        for file_name, content in files.items():
            text = json.dumps(content, separators=(",", ":"), allow_nan=False)
            draft_of(file_name).write_text(text, encoding="ascii")
    _warn_of_unreadable_path(folder)
    return [folder / file_name for file_name in files]


def opening_command(paths: Sequence[Path]) -> str:
    """Return the command that opens the files that `export` returned."""
    graphs, *overlay_files = map(_argument, paths)
    options = ["--node_data_paths", ",".join(overlay_files)] if overlay_files else []
    return shell_line(["model-explorer", graphs, *options])


def _argument(path: Path) -> str:
    """Keep Model Explorer from taking a path for an option, or expanding or stripping it."""
    return os.path.join(os.curdir, path) if str(path)[0] in "-~ " else str(path)  # noqa: PTH118


def _warn_of_unreadable_path(folder: Path) -> None:
    """Model Explorer splits its arguments at commas, and puts a path into a URL unescaped."""
    found = [each for each in "#&+%" if each in str(folder.absolute())]
    found += [","] * ("," in str(folder))
    if found:
        characters = joined([repr(each) for each in found])
        warn(f"Model Explorer may not read a path with {characters} in it; move {folder} first")


def _graphs(connection: sa.Connection, name: str | None) -> Iterator[ExplorerGraph]:
    chosen = names_in(connection, name)
    is_empty = True
    for each in chosen:
        overview = Overview(connection, each, None)
        try:
            methods = diagrams(overview)
        except NoDataError as error:
            if len(chosen) == 1:
                raise
            note(f"{each} is left out: {error}")
            continue
        _log_caveats(overview.name, methods)
        for diagram in methods:
            is_empty = False
            yield ExplorerGraph(f"{overview.name}: {diagram.name}", diagram)
    if is_empty:
        raise NoDataError("no model has a graph to export; load an ETRecord or a .pte")


def _log_caveats(name: str, methods: Sequence[Diagram]) -> None:
    """Give the warnings, and say why overlays are missing: once, if that is so of every method."""
    by_message: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for diagram in methods:
        for text in warnings_of(diagram):
            by_message[True, text].append(diagram.name)
        for measure, overlay in OVERLAYS.items():
            if why := diagram.measures[measure].missing:
                by_message[False, f"there is no {overlay} overlay: {why}"].append(diagram.name)
    for (is_warning, text), names in by_message.items():
        subject = name if len(names) == len(methods) else f"{name} ({joined(names)})"
        (warn if is_warning else note)(f"{subject}: {text}")
