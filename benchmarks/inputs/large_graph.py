"""Make a record, a program and a dump of 20,000 operators: model.etrecord, model.pte and run.etdp.

Exporting so many takes too long, so one transformer layer is exported to XNNPACK, which leaves part
of it to portable kernels, and then repeated in the record and in the program. Each copy reads the
one before, and has its own nodes, modules, debug handles, delegates and weights. The dump is real:
ExecuTorch's runtime runs the whole program.
"""

import argparse
import hashlib
import io
import json
import math
import re
import struct
import zipfile
from collections import OrderedDict
from copy import copy
from dataclasses import replace
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.serialization.xnnpack_graph_serialize import XNNHeader
from executorch.backends.xnnpack.xnnpack_preprocess import DEFAULT_DEBUG_HANDLE
from executorch.exir import schema, to_edge_transform_and_lower
from executorch.exir._serialize._named_data_store import NamedDataStore
from executorch.exir._serialize._program import (
    PTEFile,
    deserialize_pte_binary,
    serialize_pte_binary,
)
from flatbuffers.table import Table
from torch import nn

from benchmarks.inputs.workload import TOKENS, WIDTH, Layer, profile

GRAPHS = ("exported_program", "edge_dialect_exported_program/forward")
#: A node's or a tensor's name, also within `from_node`, which is JSON in a string.
NAME = re.compile(r'("name\\?": \\?")(\w+)')
HANDLE = re.compile(r'("debug_handle": ")(\d+)')
UINT32 = struct.Struct("<I")
NODES_FIELD, HANDLE_FIELD = 6, 8  # Where the vtables of XNNPACK's graph and node list them.


def export_layer(x):
    """Return the record's members by name, and the program."""
    model = nn.Sequential(OrderedDict(layers=nn.Sequential(Layer()))).eval()
    for weight in model.parameters():
        nn.init.normal_(weight, std=0.1)
    program = to_edge_transform_and_lower(
        torch.export.export(model, (x,)), partitioner=[XnnpackPartitioner()], generate_etrecord=True
    ).to_executorch()
    saved = io.BytesIO()
    program.get_etrecord().save(saved)
    with zipfile.ZipFile(saved) as archive:
        return {name: archive.read(name) for name in archive.namelist()}, program.buffer


def weight_of(layer, first_weight):
    return first_weight.detach() * (1 + layer / 1024)


def with_handles_shifted(blob, step):
    """Add to the debug handle of each node in one of XNNPACK's blobs."""
    blob = bytearray(blob)
    start = XNNHeader.from_bytes(blob[: XNNHeader.EXPECTED_LENGTH]).flatbuffer_offset
    graph = Table(blob, start + UINT32.unpack_from(blob, start)[0])
    nodes = graph.Offset(NODES_FIELD)
    for number in range(graph.VectorLen(nodes)):
        node = Table(blob, graph.Indirect(graph.Vector(nodes) + number * UINT32.size))
        if offset := node.Offset(HANDLE_FIELD):
            (handle,) = UINT32.unpack_from(blob, node.Pos + offset)
            if handle != DEFAULT_DEBUG_HANDLE:
                UINT32.pack_into(blob, node.Pos + offset, handle + step)
    return bytes(blob)


class Record:
    """Repeats the one layer of a record."""

    def __init__(self, members):
        self.members = members
        graphs = [json.loads(members[name])["graph_module"]["graph"] for name in GRAPHS]
        self.operators = sum("getitem" not in node["target"] for node in graphs[1]["nodes"])
        self.handles = max(int(node["metadata"]["debug_handle"]) for node in graphs[1]["nodes"])
        self.names = {name for graph in graphs for name in graph["tensor_values"]}
        self.names |= {node["name"] for graph in graphs for node in graph["nodes"]}

    def weights(self, member):
        return torch.load(io.BytesIO(self.members[member]))

    def name_in(self, layer, name):
        """Return what a node, or a weight, of the first layer is called in another."""
        if re.search(r"layers[._]0", name):
            return re.sub(r"(?<=layers[._])0", str(layer), name)
        stem, number = re.fullmatch(r"(.*?)(?:_(\d+))?", name).groups("0")
        return f"{stem}_{layer * len(self.names) + int(number)}" if layer else name

    def repeat_graph(self, member, layers):
        whole = json.loads(self.members[member])
        module = whole["graph_module"]
        graph, signature = module["graph"], module["signature"]
        *weights, x = graph["inputs"]
        *weight_specs, x_spec = signature["input_specs"]
        first_input, first_output = (each["as_tensor"]["name"] for each in (x, *graph["outputs"]))
        text = json.dumps([graph["nodes"], weights, weight_specs, module["module_call_graph"][2:]])
        tensors = graph["tensor_values"].copy()
        parts, last_output = ([], [], [], module["module_call_graph"][:2]), first_input
        for layer in range(layers):
            names = {name: self.name_in(layer, name) for name in self.names}
            names[first_input] = last_output
            last_output = names[first_output]
            copied = json.loads(self.renamed(text, layer, names))
            for spec in copied[2]:
                (fields,) = spec.values()
                for key in fields.keys() & {"buffer_name", "tensor_constant_name"}:
                    fields[key] = self.name_in(layer, fields[key])
            for part, more in zip(parts, copied, strict=True):
                part += more
            graph["tensor_values"] |= {names[name]: meta for name, meta in tensors.items()}
        graph["nodes"], weights, weight_specs, module["module_call_graph"] = parts
        graph["inputs"], signature["input_specs"] = [*weights, x], [*weight_specs, x_spec]
        graph["outputs"] = [{"as_tensor": {"name": last_output}}]
        signature["output_specs"] = [{"user_output": {"arg": graph["outputs"][0]}}]
        return json.dumps(whole)

    def renamed(self, text, layer, names):
        text = NAME.sub(lambda found: found[1] + names.get(found[2], found[2]), text)
        text = HANDLE.sub(lambda found: f"{found[1]}{int(found[2]) + layer * self.handles}", text)
        return text.replace("layers.0", f"layers.{layer}")

    def repeat_weights(self, member, layers):
        first, saved = self.weights(member), io.BytesIO()
        weights = {
            self.name_in(layer, name): weight_of(layer if "layers" in name else 0, weight).to(
                weight.dtype
            )
            for layer in range(layers)
            for name, weight in first.items()
        }
        torch.save(weights, saved)
        return saved.getvalue()

    def repeat_map(self, member, layers, instructions):
        def shifted(layer, entry):
            if member != "debug_handle_map":
                return entry
            step = layer * self.handles
            return [each + step for each in entry] if isinstance(entry, list) else entry + step

        entries = {
            layer * instructions + int(number): shifted(layer, entry)
            for layer in range(layers)
            for number, entry in json.loads(self.members[member])["forward"].items()
        }
        return json.dumps({"forward": entries})

    def write(self, path, layers, instructions):
        with zipfile.ZipFile(path, "w") as archive:
            for member, content in self.members.items():
                if member in GRAPHS:
                    archive.writestr(member, self.repeat_graph(member, layers))
                elif member.endswith(("_state_dict", "_constants")):
                    archive.writestr(member, self.repeat_weights(member, layers))
                elif member.endswith("_map"):
                    archive.writestr(member, self.repeat_map(member, layers, instructions))
                else:
                    archive.writestr(member, content)


class Program:
    """Repeats the one layer of a program."""

    def __init__(self, content, weights, handles):
        self.handles = handles
        self.first = deserialize_pte_binary(content)
        self.weights = {weight.detach().numpy().tobytes(): weight for weight in weights}
        (self.plan,) = self.first.program.execution_plan
        self.instructions = self.plan.chains[0].instructions

    def bytes_in(self, layer, content):
        """Return a constant of the first layer as it is in another."""
        weight = self.weights.get(bytes(content))
        return content if weight is None else weight_of(layer, weight).numpy().tobytes()

    def blobs_in(self, layer, store):
        """Return a layer's delegate blobs, and add their weights to `store`."""
        blobs = [
            with_handles_shifted(blob.data, layer * self.handles)
            for blob in self.first.program.backend_delegate_data
        ]
        for key, entry in self.first.named_data.pte_data.items():
            content = self.bytes_in(layer, self.first.named_data.buffers[entry.buffer_index])
            digest = hashlib.sha256(content).hexdigest()
            new_key = key[: -len(digest)] + digest
            store.add_named_data(new_key, content, entry.alignment)
            blobs = [blob.replace(key.encode(), new_key.encode()) for blob in blobs]
        return [schema.BackendDelegateInlineData(blob) for blob in blobs]

    def repeated(self, layers):
        program, plan, store = self.first.program, self.plan, NamedDataStore()
        unused, *first_constants = program.constant_buffer
        values, instructions, delegates, blobs, constants = [], [], [], [], [unused]
        (first_input,), (first_output,) = plan.inputs, plan.outputs
        last_output, arena = first_input, plan.non_const_buffer_sizes[1]
        output_bytes = 4 * TOKENS * WIDTH
        for layer in range(layers):
            places = list(range(len(values), len(values) + len(plan.values)))
            places[first_input] = last_output
            last_output = places[first_output]
            for value in (copy(each.val) for each in plan.values):
                if isinstance(value, schema.IntList | schema.TensorList):
                    value.items = [places[item] for item in value.items]
                elif isinstance(value, schema.Tensor) and value.data_buffer_idx:
                    value.data_buffer_idx += len(constants) - 1
                values.append(schema.EValue(value))
            # The next layer reads this, so it takes one of two places past the planned memory.
            offset = arena + layer % 2 * output_bytes
            values[last_output].val.allocation_info = schema.AllocationDetails(1, offset, 0)
            for call in (copy(each.instr_args) for each in self.instructions):
                call.args = [places[argument] for argument in call.args]
                if isinstance(call, schema.DelegateCall):
                    call.delegate_index += len(delegates)
                instructions.append(schema.Instruction(call))
            for delegate in plan.delegates:
                place = replace(delegate.processed, index=delegate.processed.index + len(blobs))
                delegates.append(replace(delegate, processed=place))
            blobs += self.blobs_in(layer, store)
            constants += [schema.Buffer(self.bytes_in(layer, c.storage)) for c in first_constants]
        plan = replace(
            plan,
            values=values,
            outputs=[last_output],
            chains=[replace(plan.chains[0], instructions=instructions)],
            delegates=delegates,
            non_const_buffer_sizes=[0, arena + 2 * output_bytes],
        )
        program = replace(
            program, execution_plan=[plan], constant_buffer=constants, backend_delegate_data=blobs
        )
        file = PTEFile(program, named_data=store.get_named_data_store_output())
        return bytes(serialize_pte_binary(file, extract_delegate_segments=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--operators", type=int, default=20_000, help="make at least this many")
    parser.add_argument("--iterations", type=int, default=10)
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    x = torch.randn(1, TOKENS, WIDTH)
    members, content = export_layer(x)
    record = Record(members)
    program = Program(content, record.weights(f"{GRAPHS[0]}_state_dict").values(), record.handles)
    layers = math.ceil(args.operators / record.operators)
    record.write(args.folder / "model.etrecord", layers, len(program.instructions))
    (args.folder / "model.pte").write_bytes(program.repeated(layers))
    profile(args.folder, args.iterations, x)
    print(f"{args.folder}: {layers:,} layers of {record.operators} operators")


if __name__ == "__main__":
    main()
