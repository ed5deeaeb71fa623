"""Reading an exported trace back, in either encoding. Slices must nest on every track."""

import json
import struct
from collections import defaultdict
from decimal import Decimal
from types import SimpleNamespace as Record


def read_trace(path):
    titles, slices, levels = (_read_json if path.suffix == ".json" else _read_native)(path)
    for each in slices:
        outer = each.parent or each
        assert 0 <= outer.start <= each.start <= each.end <= outer.end
    return Record(
        titles=titles,
        slices=[each for each in slices if each.cat != "note"],
        named={each.name: each for each in slices},
        levels=levels,
        notes=" ".join(text for s in slices if s.cat == "note" for text in s.args.values()),
    )


def _read_json(path):
    events = json.loads(path.read_bytes(), parse_float=Decimal)["traceEvents"]
    titles = [e["args"]["name"] for e in events if e["name"] == "process_name"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    slices, stacks = [], defaultdict(list)
    for e in sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["ts"]):
        start, end = e["ts"] * 1000, (e["ts"] + e["dur"]) * 1000
        stack = stacks[e["tid"]]
        while stack and stack[-1].end <= start and not _may_end_with(stack[-1], e, end):
            stack.pop()
        parent = stack[-1] if stack else None
        slices.append(Record(**e, start=start, end=end, parent=parent, track=tracks[e["tid"]]))
        stack.append(slices[-1])
    return titles, slices, [(e["ts"] * 1000, e["args"]["bytes"]) for e in events if e["ph"] == "C"]


def _may_end_with(outer, event, end):
    """Times alone cannot tell whether an instant at a slice's end is within it."""
    return outer.end == end and outer.cat != event["cat"]


def _read_native(path):
    titles, slices, levels = [], [], []
    tracks, texts, stacks = {}, {}, defaultdict(list)
    for packet in (dict(_fields(data)) for _, data in _fields(path.read_bytes())):
        for kind, entry in _fields(packet.get(12, b"")):
            (_, number), (_, text) = _fields(entry)
            texts[kind, number] = text.decode()
        if track := dict(_fields(packet.get(60, b""))):
            tracks[track[1]] = track[2].decode()
            titles += [] if 5 in track else [track[2].decode()]
        if event := dict(_fields(packet.get(11, b""))):
            stack = stacks[event[11]]
            if event[9] == 1:
                own = Record(name=texts[2, event[10]], cat=texts[1, event[3]], start=packet[8])
                own.parent, own.track = stack[-1] if stack else None, tracks[event[11]]
                own.args = dict(_argument(data, texts) for n, data in _fields(packet[11]) if n == 4)
                slices.append(own)
                stack.append(own)
            elif event[9] == 2:
                stack.pop().end = packet[8]
            else:
                levels.append((packet[8], event[30]))
    assert not any(stacks.values())
    return titles, slices, levels


def _argument(data, texts):
    (_, key), (kind, value) = _fields(data)
    return texts[3, key], texts[29, value] if kind == 17 else value


def _fields(data):
    """A protobuf message's fields, each as its number and its value."""
    stream = iter(data)
    while tag := _varint(stream):
        if tag & 7 == 0:
            yield tag >> 3, _varint(stream)
        elif tag & 7 == 1:
            yield tag >> 3, struct.unpack("<d", bytes(next(stream) for _ in range(8)))[0]
        else:
            yield tag >> 3, bytes(next(stream) for _ in range(_varint(stream)))


def _varint(stream):
    value = 0
    for place, byte in enumerate(stream):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return value
