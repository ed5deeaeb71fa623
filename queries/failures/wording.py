"""Word a stored failure: what failed and where, the check, the error code, and the fix."""

from collections.abc import Sequence

import sqlalchemy as sa

from etdb.queries.failures.fixes import fix_for
from etdb.store.labels import TOP_LEVEL, layer_name
from etdb.store.names import listed
from etdb.store.rows import Row, grouped
from etdb.store.views import view
from etdb.text.numbers import counted
from etdb.text.words import sentence
from etdb.values.failures import FailureCause as Cause
from etdb.values.failures import FailureKind as Kind

_POOLS = {
    Cause.METHOD_POOL: "the method allocator",
    Cause.TEMP_POOL: "the temp allocator",
    Cause.PLANNED_POOL: "the memory for planned tensors",
}
_FILE_FAULTS = {
    Cause.UNREADABLE: "could not be opened",
    Cause.DAMAGED: "is damaged, cut short or another kind of file",
    Cause.VERSION: "is of a release that this runtime does not read",
    Cause.ALIGNMENT: "is not aligned in memory",
    Cause.MISSING_DATA: "was not loaded",
    Cause.OTHER_DATA: "is of another export",
}
_INPUT_FAULTS = {
    Cause.DTYPE: "has the wrong type",
    Cause.RANK: "has the wrong number of dimensions",
    Cause.STATIC_SHAPE: "has the wrong shape",
    Cause.BOUND: "is larger than its dynamic shape allows",
    Cause.DIM_ORDER: "has a memory layout that the runtime does not take",
    Cause.FIXED_VALUE: "differs from the value that it was exported with",
}
#: The kinds that an instruction, and so a layer, can be named for.
_AT_INSTRUCTIONS = (Kind.KERNEL, Kind.DELEGATE, Kind.MISSING_OPERATOR, Kind.EXCLUDED_DTYPE)


def failures_of(connection: sa.Connection, run_id: int) -> Sequence[Row]:
    """Return a run's rows of the view `failure`."""
    c = view("failure").c
    return connection.execute(sa.select(*c).where(c.run_id == run_id).order_by(c.position)).all()


def by_root(failures: Sequence[Row]) -> list[list[Row]]:
    """Group one run's failures: the kernels that one library would supply are one."""
    keys = (fix_for(x) if x.kind == Kind.MISSING_OPERATOR else x.position for x in failures)
    return list(grouped(zip(keys, failures, strict=True)).values())


def describe_run(connection: sa.Connection, run_id: int) -> str:
    """Return all that is known of a run's failures, each with its source line and its fix."""
    paragraphs = []
    for failure, *others in by_root(failures_of(connection, run_id)):
        source = f"{failure.source}: {failure.code}" if failure.code else failure.source
        lines = [describe(failure, others), source and f"At {source}", f"Fix: {fix_for(failure)}"]
        paragraphs.append("\n".join(filter(None, lines)))
    return "\n\n".join(paragraphs)


def describe(failure: Row, others: Sequence[Row] = ()) -> str:
    """Word a row of the view `failure`, and the others of its root, without source line or fix."""
    what = headline(failure)
    times = f" ({failure.occurrences:,} times)" if failure.occurrences > 1 else ""
    check = f": {failure.failed_check}" if failure.failed_check else ""
    parts = [
        f"{what}{times}{check}",
        f"it also lacks {listed([each.op for each in others])}" if others else None,
        failure.failed_call and f"that was {failure.failed_call}",
        _needs(failure),
        _error(failure),
        _doubt(failure),
    ]
    return " ".join(map(sentence, filter(None, parts)))


def headline(failure: Row) -> str:
    """Return a clause that says what failed, and in which layer."""
    kind, cause = Kind(failure.kind), failure.cause and Cause(failure.cause)
    method = f" of {failure.method}" if failure.method else ""
    layer = _layer(failure)
    at = f"{f' in {layer},' if layer else ''} at instruction {failure.instruction}{method}"
    lacks_pool = f", as {_POOLS[cause]} is too small" if cause in _POOLS else ""
    delegate = f"a delegate of {failure.backend}" if failure.backend else "a delegate"
    match kind:
        case Kind.KERNEL:
            return f"the kernel {failure.op} failed{at}{lacks_pool}"
        case Kind.DELEGATE:
            return f"{delegate} failed{at}{lacks_pool}"
        case Kind.DELEGATE_INIT:
            lacks = ", as its .ptd was not loaded" if cause is Cause.MISSING_DATA else lacks_pool
            return f"{delegate} could not be initialized{f' for {layer}' if layer else ''}{lacks}"
        case Kind.MISSING_OPERATOR:
            return f"the runtime has no kernel for {failure.op}{_callers(failure)}"
        case Kind.EXCLUDED_DTYPE:
            left_out = f"left {failure.dtype} out of the kernel {failure.op}"
            return f"the runtime aborted, as its selective build {left_out}{_callers(failure)}"
        case Kind.MISSING_BACKEND if cause is Cause.UNAVAILABLE:
            return f"the backend {failure.backend} is linked, but cannot run on the device"
        case Kind.MISSING_BACKEND:
            return f"the runtime lacks the backend {failure.backend}"
        case Kind.POOL:
            return f"{_POOLS[cause]} is too small"
        case Kind.INPUT if cause is Cause.COUNT:
            return f"a call{method} has the wrong number of inputs"
        case Kind.INPUT:
            fault = _INPUT_FAULTS.get(cause, "was refused")
            return f"input {failure.input_position}{method} {fault}"
        case Kind.PROGRAM if cause is Cause.NO_METHOD:
            return f"the program has no method {failure.method}"
        case Kind.PROGRAM:
            return f"the program {_FILE_FAULTS[cause]}"
        case Kind.DATA_FILE:
            return f"the .ptd with the program's weights {_FILE_FAULTS[cause]}"
        case Kind.ABORT if failure.op:
            lacks = f"the kernel {failure.op} does not take {failure.dtype}"
            return f"the runtime aborted, as {lacks}{_callers(failure)}"
        case Kind.ABORT:
            return f"the runtime aborted at a failed check{lacks_pool}"
        case Kind.CRASH:
            return f"the run{method} crashed"
        case Kind.TIMEOUT:
            return f"the run{method} was stopped"
        case Kind.OUT_OF_MEMORY:
            return f"the run{method} was ended"
    unexplained = "" if failure.failed_check else ", and the log does not say why"
    return f"a call{method} failed{unexplained}"


def _layer(failure: Row) -> str | None:
    if failure.module == TOP_LEVEL:
        return "the model's top-level code"
    return None if failure.module is None else layer_name(failure.module)


def _callers(failure: Row) -> str:
    """Return a clause on the instructions that call the kernel which the log names."""
    count, layer = failure.fitting_instructions or 0, _layer(failure)
    if count > 1:
        return f", which {count:,} instructions call" + (f", first in {layer}" if layer else "")
    return f", which {layer} calls" if layer else ""


def _needs(failure: Row) -> str | None:
    if failure.program_needs is None:
        return None
    if failure.cause == Cause.NO_METHOD:
        return f"it has {failure.program_needs}"
    if failure.kind == Kind.INPUT:
        return f"the program takes {failure.program_needs}"
    return f"the program plans {failure.program_needs} in that arena"


def _error(failure: Row) -> str | None:
    if failure.error_code is None:
        return None
    code = f"error 0x{failure.error_code:x}"
    if failure.error_name is None:
        return f"{code} is not one that ExecuTorch 1.5 defines"
    return f"{code} is {failure.error_name}: {failure.error_meaning}"


def _doubt(failure: Row) -> str | None:
    """Say why no layer is named, where one could be."""
    if failure.is_other_build:
        return f"the log is of another build, so no layer is named: here {failure.fit_note}"
    if failure.fit_note:
        return f"no layer is named, as {failure.fit_note}"
    if failure.is_other_build is None and failure.kind in _AT_INSTRUCTIONS:
        return "load the program and its ETRecord into this model to see the layer"
    return None


def summary(failures: Sequence[Row]) -> str:
    """Return one clause for all of a run's failures."""
    more = len(failures) - 1
    return headline(failures[0]) + (f" (and {counted(more, 'more failure')})" if more else "")
