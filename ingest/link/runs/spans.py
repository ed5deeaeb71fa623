"""Tell how a backend's events lie within one another, from their first samples."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.rows import Row


class _Span(NamedTuple):
    start: int
    end: int
    event: Row


class Spans:
    def __init__(self, connection: sa.Connection, events: Sequence[Row]) -> None:
        first = (
            sa.select(s.sample.c.offset_ticks, s.sample.c.duration_ticks)
            .where(s.sample.c.event_id == sa.bindparam("event"))
            .order_by(s.sample.c.iteration_id, s.sample.c.pass_number)
            .limit(1)
        )
        spans = []
        for event in reversed(events):  # Of two equal spans, the outer one is written last.
            sample = connection.execute(first, {"event": event.id}).first()
            if sample and sample.duration_ticks and event.is_span:
                spans.append(_Span(sample.offset_ticks, sum(sample), event))
        #: Each event that contains another, with that other.
        self._nested: list[tuple[Row, Row]] = []
        open_spans: list[_Span] = []
        for span in sorted(spans, key=lambda span: (span.start, -span.end)):
            open_spans = [other for other in open_spans if other.end > span.start]
            self._nested += [(o.event, span.event) for o in open_spans if span.end <= o.end]
            open_spans.append(span)

    def innermost(
        self, events: Sequence[Row], covers: Callable[[Row, Row], bool] = lambda *_: True
    ) -> list[Row]:
        """Return the events that contain none of the others which they could cover."""
        ids = {event.id for event in events}
        pairs = (pair for pair in self._nested if pair[0].id in ids and pair[1].id in ids)
        outer = {event.id for event, inner in pairs if covers(event, inner)}
        return [event for event in events if event.id not in outer]

    def apart_from(self, events: Sequence[Row], others: Sequence[Row]) -> list[Row]:
        """Return the events that are not among `others`, and lie within none of them."""
        ids = {other.id for other in others}
        ids |= {inner.id for outer, inner in self._nested if outer.id in ids}
        return [event for event in events if event.id not in ids]
