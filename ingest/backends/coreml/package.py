"""Find the program, the weights and the debug handles among a Core ML model's files."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
from msgspec import Struct, field

from etdb.ingest.backends.coreml.folder import read_folder
from etdb.ingest.backends.coreml.mil import InWeightFile, Operation
from etdb.ingest.decoding.json_text import integer
from etdb.ingest.decoding.span import FormatError, Span

_REFERENCE = b"CMJR"
_PROTOBUF, _TEXT = "/model.mlmodel", "/model.mil"
_DEBUG_INFO = "debug_info.json"
_DEBUG_FILES = (_DEBUG_INFO, "/executorch_debug_handle_mapping.json")
#: What a weight file has before each tensor: a marker, a type, and the tensor's size and offset.
_RECORD, _MARKER = struct.Struct("<I4xQQ"), 0xDEADBEEF


@dataclass(frozen=True, eq=False, repr=False)
class SharedModel(Span):
    """A model that several methods share, with the function that one of them calls."""

    function: str = ""


class _Reference(Struct):
    key: str
    function: str = field(name="functionName")


class _DebugInfo(Struct):
    handles: dict[str, list[int]] = field(default_factory=dict, name="debugSymbolToHandles")


def follow_reference(blob: Span, named_data: Mapping[str, Span]) -> Span:
    """Return the model that the blob refers to, or else the blob."""
    if blob.read(0, len(_REFERENCE)) != _REFERENCE:
        return blob
    try:
        reference = msgspec.json.decode(blob.read(len(_REFERENCE)), type=_Reference)
        model = named_data[reference.key]
    except (msgspec.DecodeError, ValueError, RecursionError, KeyError):
        return blob
    return SharedModel(model.buffer, model.offset, model.size, model.path, reference.function)


class Package:
    """An .mlpackage or a compiled .mlmodelc, with the files that ExecuTorch puts beside it."""

    def __init__(self, blob: Span) -> None:
        if blob.read(0, len(_REFERENCE)) == _REFERENCE:
            raise FormatError("it refers to a shared model, which the program does not hold")
        self._blob, self._files = blob, read_folder(blob)
        self._function = blob.function if isinstance(blob, SharedModel) else "main"
        programs = sorted(path for path in self._files if path.endswith((_PROTOBUF, _TEXT)))
        if not programs:
            raise FormatError("it has neither a model.mlmodel nor a model.mil")
        self._program = programs[0]
        self._folder = self._program.rpartition("/")[0]

    @property
    def decoded_bytes(self) -> int:
        """The sizes of its program, its debug handles and its index."""
        paths = self._program, _DEBUG_INFO
        files = sum(self._files[path].size for path in paths if path in self._files)
        return files + self._index().size

    def operations(self) -> list[Operation]:
        if self._program.endswith(_TEXT):
            from etdb.ingest.backends.coreml.mil_text import read_function
        else:
            from etdb.ingest.backends.coreml.mil_protobuf import read_function

        found = read_function(self._files[self._program], self._function)
        if found is None:
            raise FormatError(f"its model has no function {self._function[:100]!r}")
        return found

    def handles(self) -> dict[str, int]:
        """Return the debug handles by `output:op`. A shared model has none."""
        if _DEBUG_INFO not in self._files:
            return {}
        try:
            listed = msgspec.json.decode(self._files[_DEBUG_INFO].read(), type=_DebugInfo).handles
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise FormatError(f"its {_DEBUG_INFO} is damaged") from error
        return {name: integer(own[0], "a debug handle") for name, own in listed.items() if own}

    def weight(self, place: InWeightFile) -> Span:
        file = self._files.get(place.path.replace("@model_path", self._folder, 1))
        if file is None:
            raise FormatError(f"it lacks the weight file {place.path[:100]!r}")
        record = file.part(place.offset, _RECORD.size, "a weight's record")
        marker, size, offset = _RECORD.unpack(record.read())
        if marker != _MARKER:
            raise FormatError("damaged: a weight is not where its program says")
        return file.part(offset, size, "a weight")

    def sections(self) -> list[tuple[str, Span]]:
        """Return each file, and the index after them, named by what it is for."""
        parts = [(self._part(path), span) for path, span in self._files.items()]
        return [*parts, ("metadata", self._index())]

    def _index(self) -> Span:
        end = max(span.offset + span.size for span in self._files.values()) - self._blob.offset
        return self._blob.part(end, self._blob.size - end)

    def _part(self, path: str) -> str:
        if path == self._program:
            return "graph"
        if path.startswith(f"{self._folder}/weights/"):
            return "weights"
        return "debug info" if path.endswith(_DEBUG_FILES) else "metadata"
