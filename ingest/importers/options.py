"""The options of one load."""

import math
import os

from msgspec import Struct, field

from etdb.errors import UsageError
from etdb.ingest.records.phases import MAX_TOKENS, PhasedCall
from etdb.ingest.rows.artifacts import storable
from etdb.options import TIME_UNITS, require_choice
from etdb.text.paths import without_passwords


class LoadOptions(Struct, frozen=True):
    """See `Database.load`. Invalid options are rejected before any file is read."""

    model: str | None = None
    run: str | None = None
    stage: str | None = None
    methods: tuple[str, ...] = ()
    tags: dict[str, str] = field(default_factory=dict)
    debug_buffer: str | os.PathLike[str] | bytes | None = None
    time_unit: str | None = None
    clock_hz: float | None = None
    replace: bool = False
    #: The length of each prompt in an LLM's dump.
    prompt_tokens: tuple[int, ...] = ()
    #: What each execution in the dump did, in order, from a caller that made the calls itself.
    calls: tuple[PhasedCall, ...] = ()

    def __post_init__(self) -> None:
        names = (self.model, self.run, self.stage, *self.methods)
        for given in filter(None, names):
            if (safe := without_passwords(given)) != given:
                raise UsageError(f"a name cannot hold a URL's password, as that of {safe!r} does")
        for what, name in (("model", self.model), ("run", self.run)):
            if name is not None and (not name or "@" in name):
                raise UsageError(f"a {what}'s name cannot be empty or hold '@': {name!r}")
        if "" in self.tags or self.stage == "":
            raise UsageError("a tag or a stage needs a name")
        for text in (*names, *self.tags, *self.tags.values()):
            if text is not None and storable(text) != text:
                raise UsageError(f"{text!r} is not valid text")
        if self.time_unit is not None:
            require_choice("the time unit", self.time_unit, TIME_UNITS)
        for count in self.prompt_tokens:
            if type(count) is not int or not 0 < count <= MAX_TOKENS:
                raise UsageError(f"a prompt's length must be a positive integer, not {count!r}")
        if self.clock_hz is not None and not 0 < self.clock_hz < math.inf:
            raise UsageError(f"the clock rate must be a positive number, not {self.clock_hz}")
