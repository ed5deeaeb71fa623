"""Judge whether a build's lists of operators have every kernel that a program calls."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from etdb.errors import NoDataError
from etdb.notes import warn
from etdb.queries.check.operator_lists import OperatorList, read_operator_list
from etdb.queries.check.subject import Result, Subject
from etdb.queries.needs.headline import release_of
from etdb.queries.needs.requirements import BACKEND, KERNEL, names_of, read_needs
from etdb.store import names
from etdb.store.rows import Row
from etdb.text.numbers import counted
from etdb.text.words import joined
from etdb.values import libraries
from etdb.values.operator_kinds import base_name


def check_operators(subject: Subject, paths: Sequence[str | os.PathLike[str]]) -> Result:
    """Pass if each kernel is in one of the files, each of which stands for a linked library."""
    lists = [read_operator_list(path) for path in paths]
    label = f"kernels are in {joined([Path(each.file).name for each in lists])}"
    try:
        needs = read_needs(subject.connection, subject.model, subject.method)
    except NoDataError as error:
        return Result(label, False, f"unknown kernels: {error}")
    if unseen := [row.method for row in subject.methods if row.has_work and not row.has_program]:
        return Result(label, False, f"unknown kernels: no .pte holds {names.listed(unseen)}")
    kernels = [row for row in needs if row.kind == KERNEL and row.library != libraries.RUNTIME]
    holders = [(row, next((each for each in lists if _has(each, row)), None)) for row in kernels]
    _warn_of_unchecked([(row, each) for row, each in holders if each])
    unchecked = ""
    if backends := names_of(needs, BACKEND):
        unchecked = f"; such a list has no backends, so {joined(backends)} went unchecked"
    faults = {row.name: _fault(lists, row) for row, each in holders if each is None}
    total = counted(len(names_of(kernels)), "kernel")
    if faults:
        listed = names.listed([f"{name}{why}" for name, why in faults.items()])
        return Result(label, False, f"{len(faults)} of {total} lacking: {listed}{unchecked}")
    shares = Counter({row.name: each.file for row, each in holders if each}.values())
    found = f"{total} needed" + (", none lacking" if kernels else "")
    if len(shares) > 1:
        found += f" ({', '.join(f'{count} in {file}' for file, count in shares.items())})"
    return Result(label, True, found + unchecked)


def _has(library: OperatorList, need: Row) -> bool:
    if need.name in library.defined:
        return not _other_keys(library.defined[need.name], need)
    if need.availability == libraries.MISSING:
        return False
    if need.name in library.selected:
        return not _other_dtypes(library.selected[need.name], need)
    return library.selects_all and need.library not in (None, *libraries.SELF_REGISTERING)


def _fault(lists: Sequence[OperatorList], need: Row) -> str:
    """Return in brackets why a kernel is lacking, if there is more to it than not being listed."""
    for each in lists:
        if need.name in each.defined:
            key = _other_keys(each.defined[need.name], need)[0]
            return f" (its specialized kernels do not take {key}: {need.dtypes}, {need.layouts})"
    if need.availability == libraries.MISSING:
        return f" (no library of {release_of([need])} has it to select; see `etdb needs`)"
    for each in lists:
        if need.name in each.selected:
            dtypes = joined(_other_dtypes(each.selected[need.name], need))
            return f" for {dtypes} (a dtype-selective build leaves that out)"
    if need.library in libraries.SELF_REGISTERING:
        return f" ({need.library} registers it by itself; if that is linked, list the name)"
    short = need.name.partition("::")[2]
    near = (short, need.name.partition(".")[0], base_name(need.name))
    if spelt := next((name for each in lists for name in near if name in each.selected), None):
        return f" (the list's {spelt} does not select it: write the namespace and the overload)"
    return "" if need.library in (None, libraries.PORTABLE) else f" (of {need.library})"


def _other_keys(keys: Sequence[str], need: Row) -> list[str]:
    """Return the program's keys for a kernel that are not among `keys`, unless that is empty."""
    return [key for key in (need.kernel_keys or "").split() if keys and key not in keys]


def _other_dtypes(keys: Sequence[str], need: Row) -> list[str]:
    """Return the program's dtypes for a kernel that none of `keys` has, unless that is empty."""
    if not keys or not need.kernel_keys:
        return []
    listed, used = _dtype_numbers(keys), _dtype_numbers(need.kernel_keys.split())
    named = zip(used, need.dtypes.split(", "), strict=True)
    return [dtype for number, dtype in named if number not in listed]


def _dtype_numbers(keys: Sequence[str]) -> list[str]:
    tensors = (tensor for key in keys for tensor in key.partition("/")[2].split("|"))
    return list(dict.fromkeys(tensor.partition(";")[0] for tensor in tensors))


def _warn_of_unchecked(held: Sequence[tuple[Row, OperatorList]]) -> None:
    """Warn of what a selection leaves open: the libraries that it selects from."""
    selected = [(row, each) for row, each in held if row.name not in each.defined]
    # A program that needs the optimized library has it for its portable kernels too.
    beyond = {
        row.name: row.library or "a library of your own"
        for row, _ in selected
        if libraries.kernel_libraries().get(row.name) != libraries.PORTABLE
    }
    if beyond:
        warn(
            f"the list selects {names.listed(list(beyond))}, but does not show that the build has "
            f"them: they need {joined(sorted(set(beyond.values())))}"
        )
    reordered = [
        row
        for row, each in selected
        if _other_keys([key for key in each.selected.get(row.name, ()) if "|" in key], row)
    ]
    if reordered:
        warn(
            f"the list has the dtypes of {names.listed(names_of(reordered))}, but in other dim "
            "orders or combinations; that matters only if the build has specialized kernels"
        )
