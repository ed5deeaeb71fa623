"""Take a module through each recipe, and return the comparison of its builds."""

import gc
import io
import math
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from etdb.errors import CheckError, DatabaseError, EtdbError, UsageError, is_out_of_memory
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.naming import as_name
from etdb.ingest.records.program import Program
from etdb.notes import warn
from etdb.output.scratch import scratch_folder
from etdb.output.terminal import visible, write_err
from etdb.profiling.calibration import read_calibration
from etdb.profiling.checking import changed_integers, describe_wrong_output, error_limits
from etdb.profiling.eager import EagerModel, keeping_random_state
from etdb.profiling.lowering import Exporter
from etdb.profiling.quiet import quietly
from etdb.profiling.recipes import MakeRecipe, read_recipes
from etdb.profiling.storing import as_test_case, store_build, write_files
from etdb.queries.compare.answer import COLUMNS
from etdb.queries.compare.errors import MAX_ERROR
from etdb.queries.compare.standings import FAILED
from etdb.runner.job import TOSA
from etdb.store import Store
from etdb.store.names import listed
from etdb.values.frames import frame

_MAX_REASON = 300


@dataclass(frozen=True)
class ProfileOptions:
    """See `Database.profile`."""

    model: str | None
    recipes: object
    kwargs: Mapping[str, Any]
    calibration: object
    dynamic_shapes: Any
    iterations: int | None
    threads: int | None
    timeout: float
    tags: Mapping[str, str]
    progress: Callable[[str], None] | None

    def __post_init__(self) -> None:
        for what, number in (("iterations", self.iterations), ("threads", self.threads)):
            if number is not None and (type(number) is not int or number < 1):
                raise UsageError(f"{what} must be 1 or more, not {number!r}")
        if not 0 < self.timeout < math.inf:
            raise UsageError("the timeout must be positive")
        LoadOptions(model=self.model, tags=dict(self.tags))  # Check the names before any work.


@dataclass
class _Attempt:
    """One recipe's progress and outcome."""

    name: str
    say: Callable[[str], None]
    position: str  # Such as "[2/3]".
    doing: str = "reading the recipe"
    is_stored: bool = False
    is_calibrated_on_example: bool = False
    #: Why a figure is missing or cannot be trusted.
    note: str | None = None
    #: What ExecuTorch printed, and the traceback of a failure.
    log: io.StringIO = field(default_factory=io.StringIO)

    def announce(self, text: str) -> None:
        self.doing = text
        self.say(f"{self.position} {self.name}: {text}")

    def step(self, what: str) -> AbstractContextManager[None]:
        if what != self.doing:
            self.announce(what)
        return quietly(self.log)


def profile(
    store: Store,
    module: object,
    inputs: object,
    options: ProfileOptions,
    run: Callable[..., pd.DataFrame],
    compare: Callable[..., pd.DataFrame],
) -> pd.DataFrame:
    """Profile the module. `run` and `compare` are the database's methods."""
    recipes = read_recipes(options.recipes, options.dynamic_shapes is not None)
    model = options.model or as_name(type(module).__name__)
    for name in recipes:
        LoadOptions(model=f"{model}-{name}")
    say = options.progress or (lambda line: write_err(f"{visible(line)}\n"))
    attempts = []
    with keeping_random_state():
        profiler = _Profiler(store, EagerModel(module, inputs, options.kwargs), options, run)
        with store.writing(create=True):  # Learn now if the database cannot be written.
            pass
        for number, (name, make) in enumerate(recipes.items(), 1):
            attempts.append(_Attempt(f"{model}-{name}", say, f"[{number}/{len(recipes)}]"))
            profiler.attempt(attempts[-1], make)
    if optimistic := [each.name for each in attempts if each.is_calibrated_on_example]:
        warn(
            f"the error of {listed(optimistic)} is optimistic: it is measured on the example, "
            "which was also the only calibration data. Give other inputs with calibration="
        )
    table = _table(attempts, compare)
    if headline := table.attrs.get("headline"):
        say(headline)
    return table


class _Profiler:
    def __init__(
        self,
        store: Store,
        eager: EagerModel,
        options: ProfileOptions,
        run: Callable[..., pd.DataFrame],
    ) -> None:
        self._store, self._options, self._run = store, options, run
        self._outputs = eager.outputs()
        self._case = as_test_case(eager.example.leaves(), self._outputs)
        samples = read_calibration(options.calibration, eager)
        self._exporter = Exporter(eager, options.dynamic_shapes, samples)

    def attempt(self, attempt: _Attempt, make: MakeRecipe) -> None:
        """Build, store and run one recipe. Its failure becomes the attempt's note."""
        start = time.monotonic()
        try:
            with quietly(attempt.log):
                recipe = make()
            program = self._build(attempt, recipe)
            if lacking := _lacking_backends(program):
                attempt.note = f"not run: this machine's runtime has no {listed(lacking)}"
            else:
                attempt.announce("running")
                attempt.note = self._measure(attempt.name)
        except (Exception, SystemExit) as error:  # Vela exits if it dislikes its arguments.
            if is_out_of_memory(error) or isinstance(error, DatabaseError):
                raise
            attempt.log.writelines(traceback.format_exception(error))
            attempt.note = _reason(error, attempt.doing)
        attempt.announce(attempt.note or f"done in {time.monotonic() - start:.0f} s")

    def _build(self, attempt: _Attempt, recipe: Any) -> Program:
        """Lower and store a build."""
        lowered = self._exporter.lower(recipe, attempt.step)
        limits = error_limits(self._outputs, lowered.is_quantized)
        is_on_example = lowered.is_calibrated_on_example and lowered.is_quantized
        if recipe.quantization_recipe and not lowered.is_quantized:
            warn(f"{attempt.name} is in float: its recipe found nothing that it can quantize")
        with scratch_folder() as folder:
            with attempt.step("storing"):
                program, files = write_files(lowered, self._case, limits, folder)
            del lowered  # It holds several copies of the weights.
            gc.collect()
            attempt.name = store_build(
                self._store, attempt.name, program, files, self._options.tags
            )
        attempt.is_stored, attempt.is_calibrated_on_example = True, is_on_example
        return program

    def _measure(self, name: str) -> str | None:
        """Run a build. Return what is wrong with its outputs, if anything."""
        options = self._options
        try:
            results = self._run(
                name,
                iterations=options.iterations,
                threads=options.threads,
                timeout=options.timeout,
                tags=options.tags,
            )
        except CheckError as error:
            assert error.results is not None
            results = error.results
        for output in changed_integers(results):
            warn(
                f"output {output} of {name} has other integers than the eager module's, which "
                "its relative error does not count"
            )
        return describe_wrong_output(results)


def _lacking_backends(program: Program) -> list[str]:
    from executorch.runtime import Runtime

    needed = {each.backend for method in program.methods for each in method.delegates}
    return sorted(needed - {TOSA, *Runtime.get().backend_registry.registered_backend_names})


def _reason(error: BaseException, doing: str) -> str:
    """Say in one line why a recipe failed."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        return f"it needs {error.name}, which is not installed"
    # A pass manager's own error only names the pass.
    while not isinstance(error, EtdbError) and error.__cause__ is not None:
        error = error.__cause__
    first = next((line.strip() for line in str(error).splitlines() if line.strip()), "")
    cause = first if isinstance(error, EtdbError) else f"{type(error).__name__}: {first}"
    shortened = cause if len(cause) <= _MAX_REASON else f"{cause[:_MAX_REASON]}..."
    return f"{doing} failed: {shortened.rstrip(': ')}"


def _table(attempts: Sequence[_Attempt], compare: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    """Return `compare`'s rows for the stored builds, and a row with a note for each other."""
    stored = [each.name for each in attempts if each.is_stored]
    compared = compare(*stored) if stored else frame([], COLUMNS)
    if len(stored) < len(attempts):  # An empty cell would turn these columns into floats.
        nullable = {int: "Int64", bool: "boolean"}
        compared = compared.astype({n: nullable[k] for n, k in COLUMNS.items() if k in nullable})
    positions = iter(range(len(stored)))
    table = compared.reindex([next(positions) if each.is_stored else -1 for each in attempts])
    table = table.reset_index(drop=True)
    table["name"] = [each.name for each in attempts]
    for position, each in enumerate(attempts):
        if not each.is_stored:
            table.loc[position, "standing"] = FAILED
        if each.note:
            table.loc[position, "note"] = each.note
        elif (error := table.relative_error[position]) > MAX_ERROR:
            table.loc[position, "note"] = f"its outputs are off by {error:.0%}"
    table.attrs["logs"] = {each.name: each.log.getvalue() for each in attempts}
    return table
