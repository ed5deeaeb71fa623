"""Dumps and records that are made to a backend's conventions, with ExecuTorch's own serializer."""

import io
import json
import zipfile

from executorch.devtools.etdump import schema_flatcc as schema
from executorch.devtools.etdump.serialize import (
    deserialize_from_etdump_flatcc,
    serialize_to_etdump_flatcc,
)


def timed(name, start, end, instruction=0):
    return schema.ProfileEvent(name, 0, instruction, -1, None, None, start, end)


def inner(identifier, start, end, instruction=0):
    """One of a backend's own events."""
    ids = (identifier, None) if isinstance(identifier, int) else (-1, identifier)
    return schema.ProfileEvent(None, 0, instruction, *ids, None, start, end)


def one_call(events, start=1_000_000, length=1_000_000, iterations=3):
    """A dump of a method that is one delegate call, around `events`."""
    end = start + length
    block = [*events, timed("DELEGATE_CALL", start, end), whole_method(start, end)]
    return dump_of([block] * iterations)


def whole_method(start, end):
    return schema.ProfileEvent("Method::execute", -1, 0, -1, None, None, start, end)


def dump_of(iterations):
    """A dump with a block for each list of events."""
    blocks = [schema.RunData("Execute", -1, [], list(map(_event, own))) for own in iterations]
    return serialize_to_etdump_flatcc(schema.ETDumpFlatCC(0, blocks))


def edited(dump, change):
    """The dump after `change(events)`, which edits each iteration's list of profile events."""
    parsed = deserialize_from_etdump_flatcc(dump)
    for block in parsed.run_data:
        if block.name == "Execute":
            events = [event.profile_event for event in block.events]
            change(events)
            block.events = [_event(event) for event in events]
    return serialize_to_etdump_flatcc(parsed)


def _event(profile):
    return schema.Event(profile_event=profile, allocation_event=None, debug_event=None)


def relabelled(record, backend):
    """The record, as if another backend had taken its delegates."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(record)) as source, zipfile.ZipFile(out, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name == "delegate_map":
                content = content.replace(b'"XnnpackBackend"', json.dumps(backend).encode())
            target.writestr(name, content)
    return out.getvalue()
