"""Made-up dumps, written by ExecuTorch's own serializer."""

from executorch.devtools.etdump import schema_flatcc as schema
from executorch.devtools.etdump.serialize import serialize_to_etdump_flatcc


def timed(name, start, end, instruction=None):
    place = (-1, 0) if instruction is None else (0, instruction)
    return schema.Event(schema.ProfileEvent(name, *place, -1, None, None, start, end), None, None)


def in_backend(name, start, end, instruction=0, metadata=None):
    content = None if metadata is None else list(metadata)
    event = schema.ProfileEvent(None, 0, instruction, -1, name, content, start, end)
    return schema.Event(event, None, None)


def allocated(allocator, size):
    return schema.Event(None, schema.AllocationEvent(allocator, size), None)


def block(events, name="Execute", allocators=()):
    return schema.RunData(name, -1, [schema.Allocator(each) for each in allocators], events)


def dump_of(*blocks):
    return serialize_to_etdump_flatcc(schema.ETDumpFlatCC(0, list(blocks)))


def traced_dump():
    """Metadata and allocations, in a block without timings and in two executions."""

    def execution(first, second):
        events = [
            allocated(2, 64),
            in_backend("conv", 110, 120, metadata=first),
            in_backend("relu", 120, 125),
            allocated(1, 2**40),
            in_backend("conv", 130, 160, metadata=second),
            timed("DELEGATE_CALL", 105, 170, 0),
            timed("Method::execute", 100, 180),
        ]
        return block(events, allocators=["method", "temp"])

    setup = block([allocated(1, 10), allocated(2, 20)], "Setup", ["planned"])
    return dump_of(setup, execution(b"\0\xff\0", b"second"), execution(b"", b"last"))
