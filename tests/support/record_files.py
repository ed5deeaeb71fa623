"""Take ETRecords apart and put them together again, and check what is read from them."""

import io
import json
import types
import typing
import zipfile
from functools import cache

import torch
from msgspec import Struct

from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.export.etrecord import read_record
from tests.support.cases import DATA

EDGE = "edge_dialect_exported_program/forward"


def members(case, file="model.etrecord"):
    with zipfile.ZipFile(DATA / case / file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED):
    """A zip of `contents`. What is not bytes is written as JSON."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return Span.of_bytes(buffer.getvalue())


def saved(item):
    torch.save(item, buffer := io.BytesIO())
    return Span.of_bytes(buffer.getvalue())


def record_of(case, file="model.etrecord"):
    return read_record(Span.of_file(DATA / case / file))


def export_at(record, stage):
    (export,) = (export for export in record.exports if export.stage == stage)
    return export


_hints = cache(typing.get_type_hints)


def holds(value, declared):
    """Whether `value` is of the `declared` type all the way down, and fit for a database."""
    origin, arguments = typing.get_origin(declared), typing.get_args(declared)
    if declared is typing.Any:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        return True
    if origin in (types.UnionType, typing.Union):
        return any(holds(value, alternative) for alternative in arguments)
    if type(value) is not (origin or declared):
        return False
    if origin is dict:
        return all(holds(item, tuple[arguments]) for item in value.items())
    if origin is list or (origin is tuple and arguments[-1] is ...):
        return all(holds(item, arguments[0]) for item in value)
    if origin is tuple:
        return len(value) == len(arguments) and all(map(holds, value, arguments))
    if declared is int:
        return -(2**63) <= value < 2**63
    if declared is str:
        return "\0" not in value and value.encode(errors="replace").decode() == value
    if isinstance(value, Struct | tuple):
        return all(holds(getattr(value, name), hint) for name, hint in _hints(declared).items())
    return True
