"""Read a pickle without running it.

Only containers and scalars are built. A class or function that the pickle names is never imported:
it stays a `Global`, and the caller decides what calling it returns.
"""

import io
import pickletools
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from etdb.ingest.decoding import json_text as js
from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.span import FormatError

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_NUMBERS = {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"}
_BYTES = {"BINBYTES", "SHORT_BINBYTES", "BINBYTES8"}
_STRINGS = {"UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"}
_TUPLE_SIZES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_MAKING_NOTHING = {
    *("APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD", "POP", "POP_MARK"),
    *("PROTO", "FRAME", "STOP"),
}
#: By its byte, each instruction's name and the function that reads its argument, if it has one.
_OPCODES = {
    opcode.code.encode("latin-1"): (opcode.name, opcode.arg and opcode.arg.reader)
    for opcode in pickletools.opcodes
}


class Global(Struct, frozen=True):
    """A class or function that the pickle names, such as `collections.OrderedDict`."""

    qualified: str


class Refused(Struct, frozen=True):
    """A placeholder for an object that was not built, so that the rest can still be read."""

    cause: str


def unpickle(
    stream: io.BytesIO,
    call: Callable[[str, tuple[Any, ...]], object],
    load_persistent: Callable[[Any], object],
    allowance: Allowance,
) -> Any:
    """Read the next pickle in `stream`. The result may be cyclic, deep or heavily shared."""
    machine = _Machine(call, load_persistent)
    try:
        opcode = None
        while opcode != "STOP":
            opcode, read_argument = _OPCODES[stream.read(1)]
            argument = read_argument(stream) if read_argument else None
            allowance.step()
            machine.step(opcode, argument)
        return machine.stack.pop()
    except (ValueError, LookupError, OverflowError) as error:
        raise FormatError("a pickle that is cut short or damaged") from error


class _Machine:
    def __init__(
        self,
        call: Callable[[str, tuple[Any, ...]], object],
        load_persistent: Callable[[Any], object],
    ) -> None:
        self.stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._call = call
        self._load_persistent = load_persistent

    def step(self, opcode: str, argument: Any) -> None:
        if opcode in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self._memo[len(self._memo) if argument is None else argument] = self.stack[-1]
        elif opcode in ("BINGET", "LONG_BINGET"):
            self.stack.append(self._memo[argument])
        elif opcode in _NUMBERS or opcode in _BYTES:
            self.stack.append(argument)
        elif opcode == "MARK":
            self._below_marks.append(self.stack)
            self.stack = []
        elif opcode not in _MAKING_NOTHING:
            made = self._make(opcode, argument)  # This may replace `self.stack`.
            self.stack.append(made)
        elif opcode in ("APPEND", "APPENDS"):
            self._append(self._pop(1) if opcode == "APPEND" else self._pop_to_mark())
        elif opcode in ("SETITEM", "SETITEMS"):
            self._set_items(self._pop(2) if opcode == "SETITEM" else self._pop_to_mark())
        elif opcode in ("BUILD", "POP"):  # Attributes, such as a state dict's, are dropped.
            self.stack.pop()
        elif opcode in ("POP_MARK", "ADDITEMS"):
            self._pop_to_mark()

    def _make(self, opcode: str, argument: Any) -> object:
        if opcode in _STRINGS:
            return js.text(argument)
        if opcode in _CONSTANTS:
            return _CONSTANTS[opcode]
        if opcode in _TUPLE_SIZES:
            return tuple(self._pop(_TUPLE_SIZES[opcode]))
        if opcode == "TUPLE":
            return tuple(self._pop_to_mark())
        if opcode in ("EMPTY_LIST", "EMPTY_DICT"):
            return [] if opcode == "EMPTY_LIST" else {}
        if opcode == "EMPTY_SET":
            return self._call("builtins.set", ())
        if opcode == "GLOBAL":
            return Global(js.text(argument).replace(" ", "."))
        if opcode == "STACK_GLOBAL":
            return Global(".".join(js.text(part, "a name")[:200] for part in self._pop(2)))
        if opcode in ("REDUCE", "NEWOBJ"):
            return self._reduce(*self._pop(2))
        if opcode == "BINPERSID":
            return self._load_persistent(self.stack.pop())
        raise FormatError(f"a pickle with the instruction {opcode}, which tensors do not need")

    def _reduce(self, function: object, arguments: object) -> object:
        if isinstance(function, Refused):
            return function
        if not isinstance(function, Global) or not isinstance(arguments, tuple):
            raise ValueError("not a call")
        return self._call(function.qualified, arguments)

    def _pop(self, count: int) -> list[Any]:
        if len(self.stack) < count:
            raise ValueError("too few items")
        items, self.stack[-count:] = self.stack[-count:], []
        return items

    def _pop_to_mark(self) -> list[Any]:
        items, self.stack = self.stack, self._below_marks.pop()
        return items

    def _append(self, items: list[Any]) -> None:
        target = self.stack[-1]
        if isinstance(target, list):
            target.extend(items)
        elif not isinstance(target, Refused):
            raise ValueError("not a list")

    def _set_items(self, items: list[Any]) -> None:
        target = self.stack[-1]
        if isinstance(target, dict):
            target.update(zip(map(_key, items[::2]), items[1::2], strict=True))
        elif not isinstance(target, Refused):
            raise ValueError("not a dictionary")


def _key(key: object) -> str | int:
    """Allow only strings and integers as keys: hashing a nested tuple could overflow or hang."""
    return key if isinstance(key, str) else js.integer(key, "a dictionary's key")
