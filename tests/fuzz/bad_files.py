"""Files that are built to exhaust a reader, or to stand just inside a limit."""

import io
import json
import pickle
import struct
import zipfile
import zlib

from tests.fuzz.mutators import zipped
from tests.support.cases import DATA
from tests.support.damage import Writer

EDGE = "edge_dialect_exported_program/forward"
WEIGHTS = f"{EDGE}_state_dict"


def members(path):
    with zipfile.ZipFile(DATA / path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def record(changed, compression=zipfile.ZIP_STORED):
    return zipped(members("addmul_demo/model.etrecord") | changed, compression)


def edge_graph(change, case="addmul_demo"):
    """A record in whose edge graph `change` has been made."""
    held = members(f"{case}/model.etrecord")
    program = json.loads(held[EDGE])
    change(program["graph_module"])
    return zipped(held | {EDGE: json.dumps(program)})


def in_modules(paths):
    def change(module):
        for node in module["graph"]["nodes"]:
            node["metadata"]["nn_module_stack"] = module_stack(paths)

    return edge_graph(change)


def module_stack(paths):
    return ";".join(f"key,{path},Layer" for path in paths)


def chain(depth):
    return [".".join(["a"] * length) for length in range(1, depth + 1)]


def in_branches(depth, modules_each=0):
    """The whole graph as a branch of a branch, and so on."""

    def change(module):
        for level in range(depth):
            branch = {"name": "body", "arg": {"as_graph": {"name": "b", "graph": module["graph"]}}}
            stack = module_stack(f"m{level}_{number}" for number in range(modules_each))
            node = {"name": "cond", "target": "torch.ops.higher_order.cond", "inputs": [branch]}
            node |= {"outputs": [], "metadata": {"nn_module_stack": stack}}
            module["graph"] = {"inputs": [], "outputs": [], "nodes": [node]}

    return edge_graph(change)


def inflating(held, name, size, claimed=None):
    """A zip whose last member inflates to `size` zeros, made without holding them."""
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    block = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    others = {other: content for other, content in held.items() if other != name}
    data = bytearray(zipped(others | {name: block * (size >> 20) + packer.flush()}))
    entry = data.rindex(b"PK\1\2")
    struct.pack_into("<H", data, entry + 10, zipfile.ZIP_DEFLATED)
    struct.pack_into("<I", data, entry + 24, claimed or size)
    return bytes(data)


def overlapping(count):
    """Many entries in the list, which all lead to the bytes of one graph."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("ETRECORD_V0", b"")
        archive.writestr(EDGE, members("addmul_demo/model.etrecord")[EDGE])
        graph = archive.getinfo(EDGE)
        for number in range(count):
            twin = zipfile.ZipInfo(f"{EDGE}{number}")
            for field in ("header_offset", "CRC", "compress_size", "file_size"):
                setattr(twin, field, getattr(graph, field))
            archive.filelist.append(twin)
    return buffer.getvalue()


def with_header(tables, magic, data_size):
    """A flatbuffer as a .pte or a .ptd holds it: with a header, and with segments after it."""
    end = len(tables) + 40
    fields = (end, end, data_size, 0) if magic == b"eh00" else (0, end, end, data_size)
    root = struct.pack("<I", int.from_bytes(tables[:4], "little") + 40)
    header = struct.pack("<4sI4Q", magic, 40, *fields)
    return root + tables[4:8] + header + tables[8:] + bytes(data_size)


def delegating(blob, calls=1, spec=b"", backend="XnnpackBackend"):
    """A program that does nothing but call one delegate."""
    out = Writer()
    blobs = out.offsets([out.table({0: out.CreateByteVector(blob)})])
    specs = out.offsets([out.table({0: out.CreateString("key"), 1: out.CreateByteVector(spec)})])
    delegate = out.table({0: out.CreateString(backend), 1: out.table({}), 2: specs})
    delegates = out.offsets([delegate])
    call = out.table({0: ("Uint8", 2), 1: out.table({})})
    chains = out.offsets([out.table({2: out.offsets([call] * calls)})])
    plan = out.table({0: out.CreateString("forward"), 5: chains, 7: delegates})
    return out.span({1: out.offsets([plan]), 3: blobs}, b"ET12").read()


def _pushed(value):
    return pickle.dumps(value, protocol=2)[2:-1]


def tensor_pickle(shape, strides):
    """The instructions that build a view of the storage `0`."""
    storage = b"(" + _pushed("storage") + b"ctorch\nFloatStorage\n" + _pushed("0") + b"tQ"
    layout = b"".join(map(_pushed, (0, shape, strides, False, None)))
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + layout + b"tR"


def saved(instructions, storage=bytes(4)):
    """As `torch.save` lays a pickle out."""
    return zipped({"a/data.pkl": b"\x80\2" + instructions + b".", "a/data/0": storage})


def saved_dict(instructions, count=1, storage=bytes(4)):
    entries = b"".join(_pushed(f"w{number}") + instructions for number in range(count))
    return saved(b"}(" + entries + b"u", storage)


def msprobe_dump(data, construct=None, stack=None):
    documents = {"dump": {"task": "statistics", "level": "mix", "data": data}}
    documents |= {"construct": construct or {}, "stack": stack or {}}
    return {f"step0/rank0/{name}.json": json.dumps(held) for name, held in documents.items()}


def tensor_entry(**more):
    numbers = dict.fromkeys(("Max", "Min", "Mean", "Norm"), 1.0)
    return {"type": "torch.Tensor", "dtype": "torch.float32", "shape": [1], **numbers, **more}


def msprobe_modules(paths):
    """Each is called by the one before it."""
    names = [f"Module.{path}.Layer.forward.0" for path in paths]
    data = {name: {"output": [tensor_entry()]} for name in reversed(names)}
    return msprobe_dump(data, dict(zip(names, [None, *names], strict=False)))


def msprobe_output(output):
    return msprobe_dump({"Torch.add.0.forward": {"output": [output]}})


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data
