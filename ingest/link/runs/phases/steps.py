"""Read a run's calls of an LLM, with whatever the files say about each."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.ingest.link.runs.phases import METHOD_PHASES, calls_cache_kernel
from etdb.ingest.link.runs.phases.logged import LoggedTokens, read_logged_tokens
from etdb.ingest.link.runs.phases.slowness import slowness_of
from etdb.ingest.link.runs.recognition import UNFINISHED
from etdb.store import schema as s
from etdb.store.constant_methods import constant_integer, read_constants
from etdb.store.rows import Row, quick_rows, rows_with
from etdb.store.samples import Samples, read_samples
from etdb.timing.events import unit_of
from etdb.timing.phases import PREFILL
from etdb.values.literals import parse_sizes

#: Methods that make the input of the decoder's next call.
_FEEDING_METHODS = ("token_embedding", "tok_embedding", "vision_encoder", "audio_encoder")


class DecoderCall(NamedTuple):
    """One call of the decoder."""

    iteration: Row  # With its pattern's method_id and method_name.
    feeders: list[Row]  # The iterations that made its input.


class DecoderCalls:
    """The decoder's calls, in order. Loads and calls of metadata methods are not among them."""

    def __init__(
        self, connection: sa.Connection, run: Row, samples: dict[int, Samples] | None = None
    ) -> None:
        self.connection, self.run, self._given_samples = connection, run, samples
        self.all = _read_steps(connection, run.id)
        self._constants = read_constants(connection, run.model_id)

    def __len__(self) -> int:
        return len(self.all)

    @cached_property
    def by_name(self) -> list[bool] | None:
        """Whether each is a call of a prefill method. None if none is, so names tell nothing."""
        names = [METHOD_PHASES.get(step.iteration.method_name) == PREFILL for step in self.all]
        return names if any(names) else None

    @cached_property
    def logged(self) -> LoggedTokens | None:
        """The tokens and position of each, if the run logged values that show them."""
        bound, is_dynamic = self._input_length
        is_padded = not is_dynamic and (bound or 1) > 1
        if is_padded or self.recomputes or not self.all:
            return None
        ids = [step.iteration.id for step in self.all]
        return read_logged_tokens(self.connection, self.run.id, ids)

    @cached_property
    def recomputes(self) -> bool:
        """Whether the model has no cache, so that each call takes all the tokens so far."""
        return constant_integer(self._constants, "use_kv_cache") == 0

    @cached_property
    def chunk_tokens(self) -> int | None:
        """The most tokens of a prompt that one call takes, if the files say."""
        bound, is_dynamic = self._input_length
        if self.logged and max(self.logged.counts) == 1:
            return 1
        if not is_dynamic or bound is None:
            return bound
        if constant_integer(self._constants, "enable_dynamic_shape") == 0 and not self.recomputes:
            return 1
        stated = constant_integer(self._constants, "get_max_seq_len") or 0
        return min(bound, stated) if stated > 0 else bound

    @cached_property
    def _input_length(self) -> tuple[int | None, bool]:
        """The length of the tokens or embeddings that a prefill takes, and whether it can vary."""
        first = self.all[self.by_name.index(True) if self.by_name else 0] if self.all else None
        c = s.signature.c
        query = sa.select(c.shape, c.is_dynamic).where(c.kind == "input").order_by(c.position)
        query = query.where(c.method_id == (first and first.iteration.method_id))
        for shape, is_dynamic in self.connection.execute(query):
            sizes = parse_sizes(shape) or ()
            if len(sizes) in (2, 3) and sizes[1] > 0:
                return sizes[1], is_dynamic
        return None, False

    @cached_property
    def times_instructions(self) -> bool:
        """Whether any instruction was timed. If none was, these may be only metadata calls."""
        return bool(self._ticks("instruction"))

    @cached_property
    def slowness(self) -> NDArray[np.float64]:
        """How many times slower than a decode step each was, discounting interruptions."""
        is_one_method = len({step.iteration.method_name for step in self.all}) == 1
        by_instruction = self._ticks("instruction") if is_one_method else {}
        return slowness_of(list((by_instruction or self._ticks("method")).values()), len(self))

    @cached_property
    def bounds_ms(self) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
        """When each began, with its feeders, and when it ended. None if the clock is not known."""
        unit = unit_of(self.run.time_unit, self.run.clock_hz)
        durations = self._ticks("method").get(None)
        if unit.name != "ms" or durations is None:
            return None
        origin = self.all[0].iteration.start_ticks
        began = [(step.feeders or [step.iteration])[0].start_ticks - origin for step in self.all]
        called = [step.iteration.start_ticks - origin for step in self.all]
        return np.array(began, float) / unit.ticks, (
            np.array(called, float) + durations
        ) / unit.ticks

    def _ticks(self, kind: str) -> dict[int | None, NDArray[np.float64]]:
        """Return the ticks that one kind of event took in each step, by instruction."""
        e = s.event.c
        query = sa.select(e.id, e.instruction_position).where(e.run_id == self.run.id)
        query = query.where(e.kind == kind, e.pattern_id.in_(self._pattern_ids))
        ids = np.array([step.iteration.id for step in self.all])
        ticks: dict[int | None, NDArray[np.float64]] = {}
        for event_id, position in self.connection.execute(query.order_by(e.id)):
            if own := self._samples.get(event_id):
                places = np.searchsorted(ids, own.iteration_ids)
                total = ticks.setdefault(position, np.zeros(len(ids)))
                total += np.bincount(places, own.ticks, len(ids))
        return ticks

    @cached_property
    def _pattern_ids(self) -> set[int]:
        return {step.iteration.pattern_id for step in self.all}

    @cached_property
    def _samples(self) -> dict[int, Samples]:
        return self._given_samples or read_samples(self.connection, self.run.id)


def _read_steps(connection: sa.Connection, run_id: int) -> list[DecoderCall]:
    patterns = [p for p in rows_with(connection, s.pattern.c.run_id, run_id) if p.kind == "execute"]
    feeding = {p.id for p in patterns if p.method_name.startswith(_FEEDING_METHODS)}
    decoding = _decoders(connection, run_id, [p for p in patterns if p.id not in feeding])
    query = sa.select(s.iteration, s.pattern.c.method_id, s.pattern.c.method_name).join(s.pattern)
    query = query.where(s.iteration.c.run_id == run_id).order_by(s.iteration.c.id)
    steps, feeders = [], []
    for iteration in quick_rows(connection, query):
        if iteration.pattern_id in feeding:
            feeders.append(iteration)
        elif iteration.pattern_id in decoding:
            steps.append(DecoderCall(iteration, feeders))
            feeders = []
    return steps


def _decoders(connection: sa.Connection, run_id: int, patterns: list[Row]) -> set[int]:
    """Return the ids of the patterns that run the decoder, by the surest sign that any has."""

    def with_events(condition: sa.ColumnElement[bool]) -> set[int]:
        query = sa.select(s.event.c.pattern_id).where(s.event.c.run_id == run_id, condition)
        return set(connection.scalars(query.distinct()))

    working = with_events(s.event.c.kind == "instruction") or {p.id for p in patterns}
    patterns = [p for p in patterns if p.id in working and UNFINISHED not in p.method_name]
    cached = sa.select(s.attention_cache.c.methods).join(s.method).join(s.model).join(s.run)
    lists = connection.scalars(cached.where(s.run.c.id == run_id))
    names = {name for text in lists for name in text.split(", ")} | METHOD_PHASES.keys()
    updating = with_events(calls_cache_kernel())
    sure = {p.id for p in patterns if p.method_name in names or p.id in updating}
    return sure or {p.id for p in patterns}
