"""Say in a few sentences whether a program will load, and what to do first."""

from collections.abc import Collection, Iterator, Sequence

from etdb.output.cells import Cells
from etdb.queries.needs.requirements import (
    BACKEND,
    KERNEL,
    WeightFile,
    having,
    libraries_of,
    names_of,
)
from etdb.store import names
from etdb.store.labels import TOP_LEVEL
from etdb.store.rows import Row, grouped
from etdb.text.numbers import counted
from etdb.text.words import joined
from etdb.values import libraries
from etdb.values.libraries.remedies import fix_for, registration

_MAX_NAMED = 4


def headline(
    needs: Sequence[Row],
    files: Sequence[WeightFile],
    inputs: Sequence[Cells],
    has_run: Collection[str],
) -> list[str]:
    """Return the lines, the most pressing first. `has_run` names the methods with timed runs."""
    return [
        *_not_in_a_library(needs, has_run),
        _link(needs, files),
        *_files(files),
        *_calls(inputs),
    ]


def release_of(needs: Sequence[Row]) -> str:
    return f"ExecuTorch {needs[0].library_release if needs else libraries.listed_release()}"


def _not_in_a_library(needs: Sequence[Row], has_run: Collection[str]) -> Iterator[str]:
    release = release_of(needs)
    missing = having(needs, libraries.MISSING)
    for name in names_of(missing, BACKEND):
        yield f"Lower the model for a device's backend: no runtime executes the blobs of {name}."
    missing = [row for row in missing if row.kind == KERNEL]
    absent = [row for row in missing if row.method not in has_run]
    for name in names_of(absent):
        rows = [row for row in absent if row.name == name]
        yield (
            f"Replace or implement {name}{_caller(rows[0])}: no library of {release} has that "
            f"kernel, so {joined([row.method for row in rows])} will not load without it."
        )
        yield fix_for(name)
    if supplied := names_of([row for row in missing if row.method in has_run]):
        yield (
            f"Use the runtime that made the stored run: it has {names.listed(supplied)}, which no "
            f"library of {release} has."
        )
    if unlisted := names_of(having(needs, libraries.UNLISTED)):
        yield (
            f"Find the library that has {names.listed(unlisted)}: none of {release} does. Look in "
            "the release, or the vendor's package, that exported the program."
        )
    if custom := names_of(having(needs, libraries.CUSTOM)):
        which = "is a custom operator" if len(custom) == 1 else "are custom operators"
        yield (
            f"Link your own kernel for {names.listed(custom)}, which {which}: for example, "
            f"{registration(custom[0])}."
        )


def _caller(row: Row) -> str:
    places = [place for place in (row.module, row.source) if place and place != TOP_LEVEL]
    return f" ({' at '.join(places)})" if places else ""


def _link(needs: Sequence[Row], files: Sequence[WeightFile]) -> str:
    targets = joined([each.library for each in libraries_of(needs, files)])
    standard = having(needs, libraries.STANDARD)
    if len(standard) < len(needs):
        return f"For the rest, link {targets}."
    return f"Link {targets}: in {release_of(needs)}, nothing that the program calls is missing."


def _files(files: Sequence[WeightFile]) -> Iterator[str]:
    if loaded := [file.file or "a loaded .ptd" for file in files if file.is_loaded]:
        yield f"Give the runtime {joined(loaded)} too: the program looks up weights there."
    for file in files:
        if not file.is_loaded:
            yield (
                f"Give the runtime the .ptd that was exported with it: the program looks up "
                f"{counted(file.weights, 'weight')} that no loaded file holds, such as "
                f"{file.first_weight}."
            )


def _calls(inputs: Sequence[Cells]) -> Iterator[str]:
    """Say what a caller would not expect of the inputs and outputs."""
    given = (row for row in inputs if row["kind"] == "input")
    for layout, rows in grouped((row["layout"], row) for row in given).items():
        if layout not in (None, "contiguous"):
            yield f"Pass {_named(rows)} in the layout {layout}, and not contiguous."
    if rows := [r for r in inputs if r["kind"] == "output" and r["memory"] == "application"]:
        yield f"Call `set_output_data_ptr` for {_named(rows)}: the program plans no memory there."


def _named(rows: Sequence[Cells]) -> str:
    """Name inputs, or outputs, by method. Where a method has many, count them."""
    kind, parts = rows[0]["kind"], []
    for method, own in grouped((row["method"], str(row["position"])) for row in rows).items():
        if len(own) > _MAX_NAMED:
            parts.append(f"{len(own):,} {kind}s of {method}")
        else:
            parts.append(f"{kind}{'s' * (len(own) > 1)} {joined(own)} of {method}")
    return joined(parts)
