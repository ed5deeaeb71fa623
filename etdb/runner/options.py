"""The options of one run, here or on a device."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from etdb.accuracy.compare.tolerance import Tolerance
from etdb.errors import UsageError
from etdb.ingest.importers.options import LoadOptions
from etdb.runner.llm.prompt import TokenOptions
from etdb.text.arguments import option

DEFAULT_ITERATIONS = 10
_MAX_THREADS = 1024


@dataclass(frozen=True)
class RunOptions:
    """See `Database.run`."""

    method: str | None
    inputs: Sequence[Any]
    iterations: int | None
    intermediates: bool
    tolerance: Tolerance
    seed: int
    timeout: float
    run: str | None
    tags: Mapping[str, str]
    tokens: TokenOptions = field(default_factory=TokenOptions)
    threads: int | None = None
    time_unit: str | None = None
    clock_hz: float | None = None

    def __post_init__(self) -> None:
        if self.iterations is not None and self.iterations < 1:
            raise UsageError(f"iterations must be 1 or more, not {self.iterations}")
        if self.threads is not None and not 1 <= self.threads <= _MAX_THREADS:
            raise UsageError(f"threads must be from 1 to {_MAX_THREADS}, not {self.threads}")
        if self.seed < 0 or not 0 < self.timeout < math.inf:
            raise UsageError("the seed cannot be negative, and the timeout must be positive")
        if self.inputs and self.tokens.are_given:
            raise UsageError(
                f"{option('inputs', flag='--input')} gives the inputs of one call, so it cannot be "
                f"used to generate; give a prompt with {option('prompt_ids')}"
            )
        # Check the names and the units before any work is done.
        LoadOptions(
            run=self.run, tags=dict(self.tags), time_unit=self.time_unit, clock_hz=self.clock_hz
        )
