"""Read a .pt2, the zip that `torch.export.save` writes: flat, or an archive of named programs."""

import re
from collections.abc import Callable
from functools import cache, partial

from etdb.ingest.decoding import json_text as js
from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.archive import Archive
from etdb.ingest.decoding.layout import pt2_dtype, record_dtype, strided_tensor
from etdb.ingest.decoding.span import FormatError, Span, Tensor
from etdb.ingest.decoding.torch_pickle import read_saved
from etdb.ingest.importers.export.archives import PT2_FLAT_GRAPH, pt2_folder
from etdb.ingest.importers.export.graph_json import read_member
from etdb.ingest.importers.export.weights import add_saved_weights, warn_of_left_out
from etdb.ingest.records.graph import Export, Record, stage_of

_GRAPH = re.compile(r"models/(.+)\.json")
_FLAT_WEIGHTS = ("serialized_state_dict.pt", "serialized_constants.pt")
_EDGE_TARGET = re.compile(
    rb'"target": ?"(executorch\.exir\.dialects\.|torch\.ops\.higher_order\.executorch_call_)'
)


def read_pt2(span: Span) -> Record:
    """Return the package's graphs. One that holds only compiled code has none."""
    archive = Archive(span)
    folder = pt2_folder(archive)
    if folder is None:
        raise FormatError("not a .pt2, or one that is cut short")
    archive.enter(folder)
    allowance = Allowance(archive.unpacked_size, span.size)
    left_out: dict[str, str] = {}
    if PT2_FLAT_GRAPH in archive:
        exports = [_read_graph(archive, PT2_FLAT_GRAPH)]
        left_out = add_saved_weights(exports[0], archive, _FLAT_WEIGHTS, allowance)
    else:
        names = sorted(found[1] for found in map(_GRAPH.fullmatch, archive.names) if found)
        exports = [_read_graph(archive, f"models/{name}.json") for name in names]
        payloads = _Payloads(archive, allowance)
        for name, export in zip(names, exports, strict=True):
            export.method = name if len(names) > 1 else None  # A lone one is called "model".
            for kind in ("weights", "constants"):
                left_out |= add_saved_weights(
                    export, archive, [f"data/{kind}/{name}.pt"], allowance
                )
                left_out |= payloads.add_to(export, f"data/{kind}/", f"{name}_{kind}_config.json")
    warn_of_left_out("The .pt2", left_out)
    return Record(exports)


def _read_graph(archive: Archive, member: str) -> Export:
    document = archive.document(member)
    export = read_member(member, document, _dtype)
    export.stage = stage_of(export.graph, is_edge=bool(_EDGE_TARGET.search(document.view)))
    return export


def _dtype(number: int) -> str:
    """Name a dtype in torch's numbering, or else ExecuTorch's. The two never clash."""
    name = pt2_dtype(number)
    return record_dtype(number) if name.startswith("unknown") else name


class _Payloads:
    """Weights as torch 2.9 and later save them: a file for each storage, and a table of views."""

    def __init__(self, archive: Archive, allowance: Allowance) -> None:
        self._archive = archive
        self._member = cache(archive.member)  # Tied weights share a storage.
        self._pickled = cache(partial(_pickled, allowance))
        self._allowance = allowance

    def add_to(self, export: Export, folder: str, table: str) -> dict[str, str]:
        """Add the weights that `table` lists. Return the cause for each that was left out."""
        if folder + table not in self._archive:
            return {}
        document = self._archive.document(folder + table).read()
        try:
            entries = js.mapping(js.mapping(js.parse(document), "a table").get("config"), "a table")
        except FormatError as error:
            raise FormatError(f"damaged {table}: {error}") from error
        left_out = {}
        for name, entry in entries.items():
            read = self._reader(folder, js.mapping(entry, "a weight's description"))
            try:
                export.weights[js.text(name)] = self._allowance.name(read())
            except FormatError as error:
                left_out[name] = str(error)
        return left_out

    def _reader(self, folder: str, entry: js.Object) -> Callable[[], Tensor]:
        """Return a function that reads a weight. A bad checksum raises now, to reject the file."""
        data = self._member(folder + js.text(entry.get("path_name"), "a weight's file"))
        if entry.get("use_pickle"):
            return partial(self._pickled, data)
        return partial(self._raw, data, entry.get("tensor_meta"))

    def _raw(self, storage: Span, saved: object) -> Tensor:
        meta = js.mapping(saved, "a tensor's description")
        shape, strides = (
            [_number(size) for size in js.sequence(meta.get(key), f"a tensor's {key}")]
            for key in ("sizes", "strides")
        )
        if not storage.size and 0 not in shape:
            raise FormatError("it was saved without its data")
        dtype = pt2_dtype(js.integer(meta.get("dtype"), "a dtype"))
        tensor = strided_tensor(storage, dtype, shape, strides, _number(meta.get("storage_offset")))
        return self._allowance.view(tensor, storage)


def _number(saved: object) -> int:
    return js.integer(js.union(saved, "a size")[1], "a size")


def _pickled(allowance: Allowance, data: Span) -> Tensor:
    tensor = read_saved(data, allowance)
    if not isinstance(tensor, Tensor):
        raise FormatError("not a tensor")
    return tensor
