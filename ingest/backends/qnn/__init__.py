"""Qualcomm's QNN. An event starts at 0 and ends at a count, of cycles unless it names a unit."""

import re
from collections.abc import Sequence

from etdb.ingest.backends.base import Backend, Call, EventLink
from etdb.ingest.records.ops import Op
from etdb.ingest.records.program import BackendOp
from etdb.store.rows import Row

_UNIT = re.compile(r"\((us|cycles)\)$")
_NODE_SUFFIX = ":OpId_"


class Qnn(Backend):
    may_nest = False

    def wrote(self, events: Sequence[Row]) -> bool:
        return any(not event.is_span for event in events)

    def time_unit(self, event: Row) -> str | None:
        if event.is_span:
            return None
        stated = _UNIT.search(event.name)
        return stated[1] if stated else "cycles"

    def is_total(self, name: str) -> bool:
        """Recognise a whole-graph total by the unit in its name."""
        return _NODE_SUFFIX not in name and bool(_UNIT.search(name))

    def link_events(self, call: Call) -> list[EventLink]:
        """Link each event to the delegate's operator of exactly that name."""
        by_name = {operator.name: [operator] for operator in call.operators}
        return [EventLink(by_name.get(name.partition(_NODE_SUFFIX)[0], ())) for name in call.names]
