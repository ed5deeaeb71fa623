"""Carry the mutable buffers of a run's methods from each call to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from etdb.accuracy.device.method import DeviceMethod
from etdb.accuracy.device.state.dependence import changed_everywhere
from etdb.accuracy.device.state.facts import CARRIED, LOADED, UNSEEN
from etdb.accuracy.device.state.starts import is_unstored, state_tensors
from etdb.notes import warn
from etdb.queries.catalog.logged import LoggedIteration
from etdb.store.rows import Row
from etdb.text.words import first_few, joined


@dataclass
class CarriedBuffer:
    #: Its contents as the graph alone computes them, and as it does from the device's values.
    free: Any
    forced: Any
    #: Other contents that it may have, which differ from `forced` in each element that is not
    #: known. None if all are known.
    alternative: Any = None
    last_writer: LoggedIteration | None = None

    def doubt(self) -> None:
        self.alternative = changed_everywhere(self.forced)


class RunState:
    """With `clears_lost`, a buffer whose start is not in the program starts with zeros."""

    def __init__(self, clears_lost: bool = False) -> None:
        self._clears_lost = clears_lost
        #: By method and name. The method is None for a buffer that all methods share.
        self._buffers: dict[tuple[int | None, str], CarriedBuffer] = {}

    def before_call(
        self, method: DeviceMethod, start: str, recorded: Mapping[str, Any]
    ) -> dict[str, CarriedBuffer]:
        """Return the method's buffers by name. `recorded` has their contents in the record."""
        state, found = method.state, {}
        owner = method.id if state.is_shared is False else None
        if start != CARRIED and owner:
            self._warn_of_copies(method)
        for name in state.names:
            buffer = self._buffers.get((owner, name))
            if buffer is None or (owner and start != CARRIED):
                first = recorded[name]
                if self._clears_lost and any(each.name == name for each in method.lost_starts):
                    first = first.new_zeros(first.shape)
                buffer = self._buffers[owner, name] = CarriedBuffer(first, first)
                is_known = start == LOADED
            else:
                writer = buffer.last_writer
                is_own = writer is None or writer.method_id == method.id
                is_known = start != UNSEEN if is_own else bool(state.is_shared)
            if not is_known:
                buffer.doubt()
            found[name] = buffer
        return found

    def doubt_all(self) -> None:
        """Mark every buffer as unknown, after a call of a method that was not recognised."""
        for buffer in self._buffers.values():
            buffer.doubt()

    def _warn_of_copies(self, method: DeviceMethod) -> None:
        for (owner, name), buffer in self._buffers.items():
            if owner != method.id and name in method.state.names and buffer.last_writer:
                warn(
                    f"{method.name} has its own copy of {name}, and so does not see what "
                    f"{buffer.last_writer.method} wrote. It is checked that way; to share the "
                    "buffer, export with MemoryPlanningPass(share_mutable_buffers=True)"
                )
                return


def describe_origin(
    method: DeviceMethod, operators: Sequence[Row], buffers: Mapping[str, CarriedBuffer]
) -> str:
    """Say where the contents of the buffers that a faulty call read came from, if that matters."""
    read = method.state_read_by(operators)
    if writer := next(filter(None, (buffers[name].last_writer for name in read)), None):
        text = f"it reads what iteration {writer.number} of {writer.method} left in {_some(read)}"
        if writer.method_id == method.id:
            return text
        return f"{text}, so the runner must give both methods the same memory arena"
    unstored = {t.graph_name for t in state_tensors(method.connection, method.id) if is_unstored(t)}
    if others := [name for name in read if name in unstored]:
        return (
            f"it expects {_some(others)} to start as in the record, and a program holds a mutable "
            "buffer's first contents only if InitializedMutableBufferPass ran"
        )
    return ""


def _some(names: list[str]) -> str:
    return joined(names if len(names) <= 2 else first_few(names, 1))
