"""Qualcomm's QNN. Its events are amounts that start at 0: totals, and a figure for each node.

Its blob is Qualcomm's context binary, whose licence forbids taking it apart, so it is never read.
"""

import re
from collections.abc import Mapping, Sequence

from etdb.ingest.backends.base import Backend, BackendCall, EventLink
from etdb.ingest.backends.qnn import totals
from etdb.ingest.backends.qnn.nodes import OP_ID, link_nodes
from etdb.ingest.backends.qnn.options import read_options
from etdb.ingest.decoding.span import Span
from etdb.store.rows import Row

_UNIT = re.compile(r"\((us|cycles|count|bytes)\)$")
_TURN_ON = "pass profile_level=2 to generate_qnn_executorch_compiler_spec() and export again"


class Qnn(Backend):
    title = "QNN"
    may_nest = False
    map_names_events = False  # Its keys are the names of dumped tensors.
    logs_raw_values = True
    clock_totals = (totals.CYCLES, totals.MICROSECONDS)

    counter = staticmethod(totals.as_counter)

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        options = read_options(compile_specs)
        return options and f"{options.chip}, {options.processor}, profiling {options.profiling}"

    def wrote(self, events: Sequence[Row]) -> bool:
        return any(not event.is_span for event in events)

    def time_units(self, events: Sequence[Row]) -> list[str | None]:
        """Take the unit from the name. A node that has none is in that of the graph's total."""
        stated = {_stated_unit(event.name) for event in events}
        if any(OP_ID.search(event.name) for event in events):
            other = "count"  # Every node has an id, so this is a figure of an unknown unit.
        else:
            other = "us" if "us" in stated and "cycles" not in stated else "cycles"

        def unit(name: str) -> str:
            return _stated_unit(name) or ("cycles" if OP_ID.search(name) else other)

        return [None if event.is_span else unit(event.name) for event in events]

    def is_total(self, name: str) -> bool:
        return not OP_ID.search(name) and _stated_unit(name) is not None

    def link_events(self, call: BackendCall) -> list[EventLink]:
        return link_nodes(call.names, call.operators)

    def how_to_profile(self, call: BackendCall) -> str | None:
        options = read_options(call.compile_specs)
        if options is None:
            return f"QNN recorded no layers; to time them, {_TURN_ON}"
        if options.profiling in ("detailed", "optrace"):
            return (
                "QNN recorded no layers, though the program turns its profiling on; check that "
                "the runner does not lower the option qnn_runtime_profile_level"
            )
        return f"QNN's profiling is {options.profiling}; to time its layers, {_TURN_ON}"


def _stated_unit(name: str) -> str | None:
    found = _UNIT.search(name)
    return found[1] if found else None
