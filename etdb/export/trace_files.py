"""Stream a trace in either format that Perfetto opens: JSON or protobuf."""

import json
import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from itertools import count
from typing import IO

Arguments = Mapping[str, str | int | float]


class TraceFile(ABC):
    """Groups hold tracks, which hold slices. Times are whole nanoseconds, and none is negative."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._ids = count(1)

    @abstractmethod
    def group(self, name: str) -> None:
        """Start a group. The tracks that follow belong to it."""

    @abstractmethod
    def track(self, name: str, order: int) -> int: ...

    @abstractmethod
    def label(self, name: str, category: str, arguments: Arguments) -> bytes:
        """Encode a name, category and arguments once, for many slices to share."""

    @abstractmethod
    def begin(self, track: int, label: bytes, start: int, end: int, more: Arguments) -> None: ...

    @abstractmethod
    def end(self, track: int, time: int) -> None:
        """End the track's innermost slice."""

    @abstractmethod
    def live_bytes(self, time: int, level: int) -> None:
        """Set the group's memory counter."""

    @abstractmethod
    def finish(self) -> None: ...


class JsonTrace(TraceFile):
    """The Trace Event Format. A group is a process, and a track is a thread."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._before = b'{"displayTimeUnit":"ns","traceEvents":[\n'
        self._pid = 0

    def group(self, name: str) -> None:
        self._pid = next(self._ids)
        self._add(_json(ph="M", name="process_name", args={"name": name}))

    def track(self, name: str, order: int) -> int:
        tid = next(self._ids)
        self._add(_json(ph="M", name="thread_name", tid=tid, args={"name": name}))
        self._add(_json(ph="M", name="thread_sort_index", tid=tid, args={"sort_index": order}))
        return tid

    def label(self, name: str, category: str, arguments: Arguments) -> bytes:
        return _json(ph="X", name=name, cat=category, args=arguments).removesuffix(b"}")

    def begin(self, track: int, label: bytes, start: int, end: int, more: Arguments) -> None:
        rest = b"," + _json(**more) if more else b""
        times = (*divmod(start, 1000), *divmod(end - start, 1000))
        self._add(b'%b%b},"tid":%d,"ts":%d.%03d,"dur":%d.%03d' % (label, rest, track, *times))

    def end(self, track: int, time: int) -> None:
        """Do nothing: `begin` wrote the duration."""

    def live_bytes(self, time: int, level: int) -> None:
        fields = b'"ph":"C","name":"Planned live","ts":%d.%03d,"args":{"bytes":%d}'
        self._add(fields % (*divmod(time, 1000), level))

    def finish(self) -> None:
        self._file.write(b"\n]}\n")

    def _add(self, fields: bytes) -> None:
        self._file.write(b'%b{%b,"pid":%d}' % (self._before, fields, self._pid))
        self._before = b",\n"


def _json(**values: object) -> bytes:
    # Perfetto does not decode \u escapes in names.
    return _utf8(json.dumps(values, separators=(",", ":"), ensure_ascii=False)[1:-1])


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


# The numbers of the fields that are used, from Perfetto's protobuf messages.
_PACKET = 1
_TIMESTAMP, _SEQUENCE, _EVENT, _INTERNED, _FLAGS, _DESCRIPTOR = 8, 10, 11, 12, 13, 60  # TracePacket
_CATEGORY, _ANNOTATION, _TYPE, _NAME, _TRACK, _LEVEL = 3, 4, 9, 10, 11, 30  # TrackEvent
_KEY, _INTEGER, _DOUBLE, _TEXT = 1, 4, 5, 17  # DebugAnnotation
_CATEGORIES, _NAMES, _KEYS, _TEXTS = 1, 2, 3, 29  # InternedData
_UUID, _TITLE, _PARENT, _COUNTER, _ORDERING, _RANK = 1, 2, 5, 8, 11, 12  # TrackDescriptor
_UNIT = 3  # CounterDescriptor
# And the values of their enums.
_BEGIN, _END, _COUNT = 1, 2, 4
_CLEARS_STATE, _NEEDS_STATE = 1, 2
_EXPLICIT, _BYTES = 3, 3


class NativeTrace(TraceFile):
    """Perfetto's own format, which keeps the order of simultaneous events and repeats no text."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._interned: dict[tuple[int, str], int] = {}
        self._group = self._counter = 0
        self._sequence = _number(_SEQUENCE, 1)
        self._continuing = self._sequence + _number(_FLAGS, _NEEDS_STATE)
        self._ending = _number(_TYPE, _END)
        self._packet(self._sequence + _number(_FLAGS, _CLEARS_STATE))

    def group(self, name: str) -> None:
        self._group, self._counter = self._describe(name, _number(_ORDERING, _EXPLICIT)), 0

    def track(self, name: str, order: int) -> int:
        return self._describe(name, _number(_PARENT, self._group) + _number(_RANK, order))

    def label(self, name: str, category: str, arguments: Arguments) -> bytes:
        fields = _number(_TYPE, _BEGIN) + _number(_NAME, self._intern(_NAMES, name))
        fields += _number(_CATEGORY, self._intern(_CATEGORIES, category))
        return fields + self._annotations(arguments)

    def begin(self, track: int, label: bytes, start: int, end: int, more: Arguments) -> None:
        self._event(track, start, label + self._annotations(more) if more else label)

    def end(self, track: int, time: int) -> None:
        self._event(track, time, self._ending)

    def live_bytes(self, time: int, level: int) -> None:
        if not self._counter:
            fields = _number(_PARENT, self._group) + _nested(_COUNTER, _number(_UNIT, _BYTES))
            self._counter = self._describe("Planned live bytes", fields)
        self._event(self._counter, time, _number(_TYPE, _COUNT) + _number(_LEVEL, level))

    def finish(self) -> None:
        """Do nothing: the format has no footer."""

    def _annotations(self, arguments: Arguments) -> bytes:
        fields = b""
        for key, value in arguments.items():
            if isinstance(value, str):
                content = _number(_TEXT, self._intern(_TEXTS, value))
            elif isinstance(value, int):
                content = _number(_INTEGER, value)
            else:
                content = struct.pack("<Bd", _DOUBLE << 3 | 1, value)
            fields += _nested(_ANNOTATION, _number(_KEY, self._intern(_KEYS, key)) + content)
        return fields

    def _intern(self, kind: int, text: str) -> int:
        if (kind, text) not in self._interned:
            self._interned[kind, text] = number = len(self._interned) + 1
            entry = _nested(kind, _number(1, number) + _nested(2, _utf8(text)))
            self._packet(self._continuing + _nested(_INTERNED, entry))
        return self._interned[kind, text]

    def _describe(self, name: str, fields: bytes) -> int:
        uuid = next(self._ids)
        fields += _number(_UUID, uuid) + _nested(_TITLE, _utf8(name))
        self._packet(self._sequence + _nested(_DESCRIPTOR, fields))
        return uuid

    def _event(self, track: int, time: int, fields: bytes) -> None:
        self._packet(self._continuing + _up_to_time(track, fields) + _varint(time))

    def _packet(self, fields: bytes) -> None:
        self._file.write(_nested(_PACKET, fields))


@lru_cache(maxsize=2**16)
def _up_to_time(track: int, fields: bytes) -> bytes:
    """Encode an event up to its timestamp's value. These bytes repeat in every iteration."""
    return _nested(_EVENT, fields + _number(_TRACK, track)) + _varint(_TIMESTAMP << 3)


_SHORT_VARINTS = [bytes([value]) for value in range(0x80)]


def _varint(value: int) -> bytes:
    if value < 0x80:
        return _SHORT_VARINTS[value]
    digits = bytearray()
    while value >= 0x80:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    digits.append(value)
    return bytes(digits)


def _number(field: int, value: int) -> bytes:
    return _varint(field << 3) + _varint(value % 2**64)


def _nested(field: int, content: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(content)) + content
