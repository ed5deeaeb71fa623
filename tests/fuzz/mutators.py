"""Seeded mutators. Each takes a `random.Random` and a file's bytes, and returns other bytes."""

import base64
import copy
import io
import json
import pickletools
import re
import struct
import zipfile
from contextlib import suppress
from functools import lru_cache

_EDGES = [0, 1, 2, 3, 4, 8, 127, 128, 255, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1]
_WIDE_EDGES = [2**32, 2**40, 2**53 + 1, 2**62, 2**63 - 1, 2**63, 2**64 - 1]
_LONG = 120_000  # Enough for a quadratic pass to break the cap on time.
_TEXTS = [
    *("", " ", ".", "..", "/", "../x", "a.b.", "\0", "\ud800", "é²٣", "%s{0}'\"<", "\x1b[2J", "\n"),
    *("nan", "-1", "1e999", "9" * 30, "9" * 5000, "[" * 3000, "a." * 3000, "None", "forward"),
]
_VALUES = [
    *(None, True, -1, -(2**63), 10**400, 0.5, 1e308, float("nan"), float("inf"), [], {}, [[]]),
    *([None], {"": None}, [2**62] * 40, *_EDGES, *_WIDE_EDGES, *_TEXTS),
]
_TOKEN = re.compile(r"\d+|[^\W\d]+|.", re.DOTALL)


def raw(chance, data):
    """Knows nothing of the format: changes, cuts, drops or repeats bytes."""
    at = chance.randrange(len(data) + 1)
    end = at + chance.choice([1, 1, 2, 4, 16, 256])
    return chance.choice(
        [
            data[:at] + chance.randbytes(len(data[at:end])) + data[end:],
            data[:at] + chance.randbytes(1) + data[at + 1 :],
            data[:at] + bytes(len(data[at:end])) + data[end:],
            data[:at] + data[end:],
            data[:end] + data[at:],
            data[:at],
        ]
    )


def words(chance, data, start=0, end=None):
    """For binary formats: changes offsets, counts and indices, and leaves everything in place."""
    places = _small_words(data, start, min(end or len(data), len(data)))
    mutant = bytearray(data)
    for at in chance.choices(places, k=chance.choice([1, 1, 2, 4])):
        old, other = (struct.unpack_from("<I", data, p)[0] for p in (at, chance.choice(places)))
        near = (old + chance.choice([-8, -4, -2, -1, 1, 2, 4, 8])) % 2**32
        small = chance.randrange(24)
        new = chance.choice([near, near, small, other, chance.choice(_EDGES), None, None, None])
        if new is not None:
            struct.pack_into("<I", mutant, at, new)
        elif chance.random() < 0.3 and at + 8 <= len(data):
            struct.pack_into("<Q", mutant, at, chance.choice(_WIDE_EDGES))
        elif chance.random() < 0.5:  # In a flatbuffer's vtable, this removes a field.
            struct.pack_into("<H", mutant, at + chance.choice([0, 2]), 0)
        else:
            mutant[at + chance.randrange(4)] = chance.choice([small, chance.randrange(256)])
    return bytes(mutant)


@lru_cache(maxsize=64)
def _small_words(data, start, end):
    """Weights and padding would soak up most mutations, so they are mostly passed over."""
    return [
        at
        for at in range(start, end - 3, 4)
        if at % 64 == 0 or (data[at + 3] in (0, 255) and any(data[max(at - 4, 0) : at + 8]))
    ] or [start]


def words_after(mark, size):
    """A mutator for a blob inside a program: the `size` bytes from one occurrence of `mark`."""

    def mutate(chance, data):
        start = chance.choice([found.start() for found in re.finditer(mark, data)])
        return words(chance, data, start // 4 * 4 - 4, start + size)

    return mutate


def binary(chance, data):
    return raw(chance, data) if len(data) < 8 or chance.random() < 0.1 else words(chance, data)


def _changed_text(chance, text):
    tokens = _TOKEN.findall(text) or [""]
    at = chance.randrange(len(tokens))
    numbers = [place for place, token in enumerate(tokens) if token.isdigit()]
    roll = chance.random()
    if roll < 0.3 and numbers:
        tokens[chance.choice(numbers)] = str(chance.choice([*_EDGES, *_WIDE_EDGES, "9" * 5000]))
    elif roll < 0.5:
        piece = "".join(tokens[at : at + chance.choice([1, 1, 2, 3, 8])]) or " "
        tokens[at] += piece * (_LONG // len(piece))
    else:
        tokens[at] = chance.choice(["", chance.choice(tokens), chance.choice(_TEXTS)])
    return "".join(tokens)


def text(chance, data):
    """Changes a word, a number or the order of lines, and sometimes the encoding."""
    if chance.random() < 0.1:
        return raw(chance, data)
    lines = data.decode(errors="replace").split("\n")
    for _ in range(chance.choice([1, 1, 2, 3])):
        at = chance.randrange(len(lines))
        if chance.random() < 0.75:
            lines[at] = _changed_text(chance, lines[at])
        else:
            lines[at] = chance.choice(["", chance.choice(lines), f"{lines[at]}\n{lines[at]}"])
    encoding = chance.choice(["utf-8"] * 8 + ["utf-16", "utf-8-sig"])
    return "\n".join(lines).encode(encoding, "surrogatepass")


def text_within(pattern):
    """A mutator for text inside a binary file. What `pattern` matches keeps its length."""

    def mutate(chance, data):
        found = chance.choice(list(re.finditer(pattern, data)))
        tokens = _TOKEN.findall(found[0].decode("latin-1"))
        for _ in range(chance.choice([1, 1, 2])):
            at, other = chance.randrange(len(tokens)), chance.choice(tokens)
            size = len(tokens[at])
            new = chance.choice([other, "9" * size, "0", "-1", "null", '"', "[", "\xff", " "])
            tokens[at] = new.ljust(size, chance.choice([" ", new[-1]]))[:size]
        return data[: found.start()] + "".join(tokens).encode("latin-1") + data[found.end() :]

    return lambda chance, data: (mutate if chance.random() < 0.8 else binary)(chance, data)


def logged_dump(chance, data):
    """Changes the dump that a console log holds in base64."""
    found = chance.choice(list(re.finditer(rb'(?<=echo ")[\w+/=]+', data)))
    inner = base64.b64encode(words(chance, base64.b64decode(found[0])))
    return data[: found.start()] + inner + data[found.end() :]


def document(chance, data):
    """Valid JSON, in which values are missing, huge, of the wrong type or in the wrong place."""
    if chance.random() < 0.05:
        return raw(chance, data)
    return json.dumps(_changed_tree(chance, json.loads(data))).encode()


def json_lines(chance, data):
    """Changes one line's value, or cuts a line short as a kill or a full disk does."""
    lines = data.splitlines(keepends=True)
    at, roll = chance.randrange(len(lines)), chance.random()
    if roll < 0.6:
        lines[at] = document(chance, lines[at]) + b"\n"
    elif roll < 0.85:
        lines[at] = lines[at][: chance.randrange(len(lines[at]))]
    else:
        return text(chance, data)
    return b"".join(lines)


def _changed_tree(chance, tree):
    holder = [tree]
    for _ in range(chance.choice([1, 1, 2, 4])):
        # A rare field is as likely to be picked as one that every node has.
        alike = chance.choice(list(_places_by_field(holder).values()))
        parent, key = chance.choice(alike)
        roll, old = chance.random(), parent[key]
        if roll < 0.15 and parent is not holder:
            del parent[key]
        elif roll < 0.25 and isinstance(parent, dict):
            parent[_changed_text(chance, key)] = parent.pop(key)
        elif roll < 0.45:
            other, other_key = chance.choice(alike)
            parent[key] = copy.deepcopy(other[other_key])
        else:
            parent[key] = _changed_value(chance, old)
    return holder[0]


def _places_by_field(holder):
    places, pending = {}, [("", holder)]
    while pending:
        field, parent = pending.pop()
        is_table = isinstance(parent, list) or len(parent) > 12  # Its keys are data, not fields.
        for key in range(len(parent)) if isinstance(parent, list) else parent:
            own = f"{field}[]" if is_table or key.isdigit() else key
            places.setdefault(own, []).append((parent, key))
            if isinstance(parent[key], list | dict):
                pending.append((own, parent[key]))
    return places


def _changed_value(chance, old):
    """Mostly of the same type, since that gets past the reader and reaches what lies behind."""
    if chance.random() < 0.7:
        if isinstance(old, str):
            with suppress(ValueError, RecursionError):
                if old.startswith(("{", "[")) and chance.random() < 0.8:
                    return json.dumps(_changed_tree(chance, json.loads(old)))
            return chance.choice([_changed_text(chance, old), chance.choice(_TEXTS)])
        if type(old) is int:
            return chance.choice([old - 1, old + 1, -1, chance.choice(_EDGES + _WIDE_EDGES)])
        if isinstance(old, list) and old:
            return copy.deepcopy(chance.choice([[], old[::-1], old[:1], old + old]))
    return copy.deepcopy(chance.choice(_VALUES))


def pickled(chance, data):
    """Drops, repeats or replaces whole instructions."""
    starts = [position for _, _, position in pickletools.genops(data)]
    steps = [data[start:end] for start, end in zip(starts, [*starts[1:], len(data)], strict=True)]
    numbers = [at for at, step in enumerate(steps) if step[:1] in b"JKM"]
    edge = chance.choice([-1, *_EDGES, *_WIDE_EDGES])
    number = b"\x8a\x09" + edge.to_bytes(9, "little", signed=True)
    at = chance.randrange(len(steps))
    if numbers and chance.random() < 0.5:
        steps[chance.choice(numbers)] = number
    else:
        others = [b"", number, steps[at] * 2, chance.choice(steps), b"cbuiltins\nint\n"]
        steps[at] = chance.choice([*others, chance.randbytes(1), b"N", b"]", b"}", b")"])
    return b"".join(steps)


def zip_listing(chance, data):
    """Changes the zip itself: a member's header, its entry in the list, or the end record."""
    headers = [found.start() for found in re.finditer(rb"PK[\1\3\5\6][\2\4\6\7]", data)]
    start = chance.choice(chance.choice([headers, headers[-1:]]))
    at = min(start + chance.randrange(4, 56), len(data) - 4)
    new = chance.choice(_EDGES).to_bytes(4, "little")[: chance.choice([1, 2, 4])]
    return raw(chance, data) if chance.random() < 0.2 else data[:at] + new + data[at + len(new) :]


def member(pattern):
    """A mutator that changes one member whose name matches, and leaves the zip valid."""

    def mutate(chance, data):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = chance.choice([name for name in members if re.search(pattern, name)] or [*members])
        roll = chance.random()
        if roll < 0.03:
            del members[name]
        elif roll < 0.06:
            members[chance.choice(["../", "/", "a/", "_"]) + name] = members.pop(name)
        elif roll < 0.09:
            members[name] = chance.choice(list(members.values()))
        else:
            members[name] = _by_content(members[name])(chance, members[name])
        return zipped(members)

    return mutate


def _by_content(data):
    if data.startswith(b"PK\3\4"):
        inner = [member(r"data\.pkl$")] * 4 + [member(""), zip_listing]
        return lambda chance, data: chance.choice(inner)(chance, data)
    if data.startswith((b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5")) and data.endswith(b"."):
        return pickled
    if data.startswith(b"\x93NUMPY"):
        return array
    return document if data.startswith((b'{"', b"{}", b"[{")) else binary


def by_content(chance, data):
    return _by_content(data)(chance, data)


def array(chance, data):
    """Changes the header of a .npy, which is the text of a Python dict."""
    end = 10 + int.from_bytes(data[8:10], "little")
    header = _changed_text(chance, data[10:end].decode().strip()).encode(errors="replace")[:0xFFFF]
    mutant = data[:8] + len(header).to_bytes(2, "little") + header + data[end:]
    return raw(chance, data) if chance.random() < 0.2 else mutant


def zipped(members, compression=zipfile.ZIP_STORED):
    """The same bytes every time: no member bears today's date."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return buffer.getvalue()
