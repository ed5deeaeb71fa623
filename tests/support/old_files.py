"""Files in layouts that the installed releases no longer write, or do not write yet."""

import io
import json
import struct
import zipfile

import numpy as np
import torch

from tests.support.damage import Writer
from tests.support.record_files import EDGE, members, saved, zipped


def pt2_of(module, *inputs):
    torch.export.save(torch.export.export(module, inputs), buffer := io.BytesIO())
    return buffer.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def pt2_archive(contents):
    return zipped({f"model/{name}": content for name, content in contents.items()}).read()


def as_torch_2_8(data, weights):
    """The archive layout, with the weights in one `torch.save` file."""
    contents = {name: item for name, item in unzipped(data).items() if "data/" not in name}
    contents["data/weights/model.pt"] = saved(weights).read()
    contents["data/constants/model.pt"] = saved({}).read()
    return pt2_archive(contents)


def record_of_0_7():
    """That of 1.0.1, less all that 1.0 added: a graph, two members, node names and ancestors."""
    added = ("exported_program", "export_graph_id", "instruction_id_to_num_outs_map")
    contents = {k: v for k, v in members("et1.0.1_cnn").items() if not k.startswith(added)}
    edge = EDGE.partition("/")[0]
    graph = json.loads(contents[edge])
    for node in graph["graph_module"]["graph"]["nodes"]:
        del node["name"]
        node["metadata"].pop("from_node", None)
    return zipped(contents | {edge: graph}).read()


def ptd_of(tensors, blobs=None, is_old=False, dim_order=None):
    """A .ptd of float32 arrays and opaque bytes. In the old layout the arrays share a segment."""
    writer, data = Writer(), bytearray()
    segments, old_tensors, named = [], [], []

    def add_segment(start):
        segments.append(writer.table({0: ("Uint64", start), 1: ("Uint64", len(data) - start)}))
        return ("Uint32", len(segments) - 1)

    for name, array in tensors.items():
        order, start = dim_order or range(array.ndim), len(data)
        data += array.transpose(order).astype("<f4").tobytes()
        key = writer.CreateString(name)
        layout = [
            ("Int8", 6),
            writer.CreateNumpyVector(np.array(array.shape, "<i4")),
            writer.CreateNumpyVector(np.array(order, "u1")),
        ]
        if is_old:
            fields = [key, *layout, ("Uint32", 0), ("Uint64", start)]
            old_tensors.append(writer.table(dict(enumerate(fields))))
        else:
            table = writer.table(dict(enumerate(layout)))
            named.append(writer.table({0: key, 1: add_segment(start), 2: table}))
    if is_old:
        add_segment(0)
    for name, blob in (blobs or {}).items():
        start = len(data)
        data += blob
        named.append(writer.table({0: writer.CreateString(name), 1: add_segment(start)}))
    lists = {2: old_tensors, 3: segments, 4: named} if is_old else {1: segments, 2: named}
    flat = writer.span({slot: writer.offsets(items) for slot, items in lists.items()}).read()
    root, base = int.from_bytes(flat[:4], "little") + 40, len(flat) + 40
    header = struct.pack("<I8sIQQQQ", root, b"FT01FH01", 40, 48, len(flat) - 8, base, len(data))
    return header + flat[8:] + bytes(data)
