"""Replay one call from the state that earlier calls left, and keep the state that it leaves."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdb.accuracy.device import evaluate as ev
from etdb.accuracy.device.method import DeviceMethod
from etdb.accuracy.device.replay import Replayed, Replayer, as_value
from etdb.accuracy.device.state.buffers import CarriedBuffer
from etdb.accuracy.device.state.dependence import Dependence, changed_everywhere, dependences
from etdb.queries.catalog.logged import Key, LoggedIteration
from etdb.values.snapshots import CallValue

_UNSEEN = (
    "they read state from calls that the dump has no values of. Log every call from the method's "
    "loading on, or for an LLM from position 0"
)


class CallReplay:
    """One iteration on one set of inputs.

    A value that depends on unknown state is compared as if the state were as assumed. If it then
    differs, that shows nothing, so the elements concerned are taken from the device.
    """

    def __init__(
        self,
        method: DeviceMethod,
        replayer: Replayer,
        iteration: LoggedIteration,
        inputs: Sequence[Any],
        buffers: dict[str, CarriedBuffer],
    ) -> None:
        assert method.graph is not None
        self._method, self._graph, self._replayer = method, method.graph, replayer
        self._iteration, self._logged = iteration, iteration.outputs_by_key()
        self._inputs, self._buffers = inputs, buffers
        self._corrections: dict[Key, Callable[[Any], Any]] = {}
        self._dependences: dict[str, Dependence] = {}
        #: Whether some values were compared in only a part of their elements.
        self.is_partial = False

    def excuse_unknown_state(
        self, agrees: Callable[[Key, CallValue], bool], is_loaded: bool
    ) -> None:
        """Find the values that differ from the device's only where they depend on unknown state.

        After a load the state is known, except that a KV cache may hold anything at the positions
        that are yet to be written, which a kernel that returns the whole cache passes on.
        """
        alternatives = {
            n: b.alternative for n, b in self._buffers.items() if b.alternative is not None
        }
        is_all_known = not alternatives
        if is_loaded and self._has_logged_calls():
            blank = (n for n in self._method.state.kv_cache if not self._buffers[n].last_writer)
            alternatives = {
                n: changed_everywhere(self._buffers[n].forced) for n in blank
            } | alternatives
        if not alternatives:
            return
        found = self._find_dependences(alternatives)
        self._dependences = {} if is_all_known else found
        for name, each in found.items():
            key, assumed = (int(name), 0), as_value(each.assumed)
            if key not in self._logged or assumed is None or agrees(key, assumed):
                continue
            actual = self._replayer.load(self._logged[key])
            if not each.mask.all() and actual.shape == each.assumed.shape:
                self._corrections[key] = partial(_with_elements_of, actual, each.mask)
                self.is_partial = True
            elif not is_all_known:
                self._corrections[key] = lambda _: ev.Unknown(_UNSEEN)

    def _find_dependences(self, alternatives: dict[str, Any]) -> dict[str, Dependence]:
        arguments = self._arguments(is_forced=True)
        rows = {str(id_): row for (id_, number), row in self._logged.items() if not number}
        by_value = {
            str(value.id): alternatives[value.qualified_name]
            for value in self._graph.top_level("buffer")
            if value.qualified_name in alternatives
        }

        def given(name: str) -> Any:
            return self._replayer.load(rows[name]) if name in rows else arguments.get(name)

        return dict(dependences(self._graph.graph, by_value, rows, given))

    def free(self) -> Replayed:
        """Evaluate the graph by itself."""
        return self._replay(is_forced=False)

    def forced(self, free: Replayed) -> Replayed:
        """Evaluate each operator on the device's own values. This may free the values of `free`."""
        if not self._is_forcing_needed():
            return free
        free.computed.clear()
        return self._replay(is_forced=True)

    def with_scales_times(self, factor: float, scale_ids: Iterable[int]) -> Replayed:
        """Evaluate as `forced` does, but with other scales in the dynamic quantizers."""
        scaled = {(id_, 0): lambda x: x * factor if ev.is_tensor(x) else x for id_ in scale_ids}
        arguments = self._arguments(is_forced=True)
        return self._replayer.replay(arguments, self._logged, scaled | self._corrections, True)

    def _is_forcing_needed(self) -> bool:
        """Return False if no operator would read anything else than it does in `free`."""
        reads = {id_ for ids in self._graph.reads.values() for id_ in ids}
        return (
            self._has_logged_calls()
            or any(id_ in reads for id_, _ in self._logged)
            or any(buffer.forced is not buffer.free for buffer in self._buffers.values())
        )

    def keep_state(self, free: Replayed, forced: Replayed) -> None:
        calls = self._iteration.calls
        # The last, so that what was written back counts, and not what was to be.
        rows = {row.graph_value_id: row for call in calls for row in call.outputs}
        for name, output in self._replayer.updated.items():
            buffer, row = self._buffers[name], rows.get(output.returned_id)
            dependence = None if row else self._dependences.get(str(output.returned_id))
            buffer.free = free.state[name]
            buffer.forced = self._replayer.load(row) if row else forced.state[name]
            buffer.alternative = dependence.alternative if dependence else None
            buffer.last_writer = self._iteration

    def _replay(self, is_forced: bool) -> Replayed:
        arguments = self._arguments(is_forced)
        return self._replayer.replay(arguments, self._logged, self._corrections, is_forced)

    def _arguments(self, is_forced: bool) -> dict[str, Any]:
        state = {name: b.forced if is_forced else b.free for name, b in self._buffers.items()}
        return self._replayer.arguments(self._inputs, state)

    def _has_logged_calls(self) -> bool:
        return any(call.instruction is not None for call in self._iteration.calls)


def _with_elements_of(actual: Any, mask: NDArray[np.bool_], computed: Any) -> Any:
    if not ev.is_tensor(computed) or computed.shape != actual.shape:
        return computed
    return actual.where(ev.to_torch(mask, "bool"), computed)
