"""Tie each failure of a run to its method, instruction, layer and source line.

A log does not say which build wrote it. So a failure is tied only where all that it says fits the
stored program, and a run of which one failure does not fit is tied nowhere.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from etdb.ingest.link.facts import MethodFacts, Step
from etdb.ingest.records.failures import Failure
from etdb.ingest.records.kernels import same_kernel
from etdb.ingest.rows.failures import failure_of
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.labels import common_module, layer_name
from etdb.store.rows import Row, rows_with
from etdb.store.writer import Writer
from etdb.text.numbers import counted
from etdb.text.words import joined
from etdb.values.failures import FailureCause, FailureKind
from etdb.values.literals import parse_shape

_MAX_LISTED = 6  # The inputs whose types a message has room for.


class FailureSite(NamedTuple):
    """The columns of `run_failure` that follow from the model."""

    fits_program: bool | None = None
    fit_note: str | None = None
    failed_method_id: int | None = None
    failed_instruction_id: int | None = None
    fitting_instructions: int | None = None
    failed_module: str | None = None
    failed_source_id: int | None = None
    program_needs: str | None = None


def link_failures(writer: Writer, run_id: int, methods: Sequence[MethodFacts]) -> None:
    rows = rows_with(writer.connection, s.run_failure.c.run_id, run_id)
    located = [locate(writer.connection, failure_of(row), methods) for row in rows]
    if misfit := next((each for each in located if each.fits_program is False), None):
        located = [each if each.fits_program is False else misfit for each in located]
        if rows[0].fits_program is not False:
            [run] = rows_with(writer.connection, s.run.c.id, run_id)
            warn(f"the log of the run {run.name} is of another build: here {misfit.fit_note}")
    changes = [{"id": row.id, **each._asdict()} for row, each in zip(rows, located, strict=True)]
    writer.update_many(s.run_failure, changes)


def locate(
    connection: sa.Connection, failure: Failure, methods: Sequence[MethodFacts]
) -> FailureSite:
    """Return where the failure is in the model, or why that is not known."""
    compiled = [method for method in methods if method.program is not None]
    if not compiled:
        return FailureSite()
    named = [method for method in compiled if failure.logged_method in (None, method.name)]
    if failure.cause is FailureCause.NO_METHOD:
        if named:
            return _misfit(f"the program does have a method {failure.logged_method}")
        return FailureSite(True, program_needs=joined([m.name for m in compiled if m.program]))
    if not named:
        return _misfit(f"the program has no method {failure.logged_method}")
    candidates = [method for method in named if method.program] or named
    locator = _LOCATORS.get(failure.kind, _in_method)
    located = {method.name: locator(connection, failure, method) for method in candidates}
    fitting = {name: each for name, each in located.items() if each.fits_program}
    if locator is _at_dtype:  # Every method fits, but only some make that call.
        fitting = {name: x for name, x in fitting.items() if x.failed_instruction_id} or fitting
    if len(fitting) == 1 or len(located) == 1:
        return next(iter((fitting or located).values()))
    if not fitting:
        first = next(iter(located.values()))
        return _misfit(f"{first.fit_note}, and no other method fits either")
    return _shared(fitting, failure)


def _shared(fitting: dict[str, FailureSite], failure: Failure) -> FailureSite:
    """Return what all the methods that fit agree on."""
    fields = zip(*fitting.values(), strict=True)
    shared = FailureSite(*(values[0] if len(set(values)) == 1 else None for values in fields))
    if shared.failed_module is not None or all(x.failed_module is None for x in fitting.values()):
        return shared
    if failure.kind is FailureKind.MISSING_OPERATOR:  # Each of them needs it.
        return next(iter(fitting.values()))
    note = f"it fits the methods {joined(list(fitting))}, and the log does not say which ran"
    return shared._replace(fit_note=note, failed_source_id=None)


def _misfit(why: str) -> FailureSite:
    return FailureSite(False, why)


def _at_instruction(
    connection: sa.Connection, failure: Failure, method: MethodFacts
) -> FailureSite:
    position = failure.logged_instruction
    step = method.steps.get(-1 if position is None else position)
    if step is None:
        return _misfit(f"{method.name} has only {counted(len(method.steps), 'instruction')}")
    if step.kind == failure.kind.value and step.kernel == failure.logged_op:
        return _at_steps(connection, method, [step])
    called = step.kernel or (f"a delegate of {step.backend}" if step.backend else f"a {step.kind}")
    return _misfit(f"instruction {position} of {method.name} is {called}")


def _at_missing_kernel(
    connection: sa.Connection, failure: Failure, method: MethodFacts
) -> FailureSite:
    steps = [step for step in method.steps.values() if step.kernel == failure.logged_op]
    if not steps:
        return _misfit(f"{method.name} does not call {failure.logged_op}")
    # A method numbers its kernels in the order in which it first calls them.
    kernels = list(dict.fromkeys(step.kernel for step in method.steps.values() if step.kernel))
    index = kernels.index(str(failure.logged_op))
    has_jumps = any(step.kind == "jump" for step in method.steps.values())
    if failure.logged_op_index not in (None, index) and not has_jumps:
        return _misfit(
            f"{failure.logged_op} is kernel {index} of {method.name}, "
            f"and kernel {failure.logged_op_index} in the log"
        )
    return _at_steps(connection, method, steps)


def _at_dtype(connection: sa.Connection, failure: Failure, method: MethodFacts) -> FailureSite:
    """Locate an abort that names only a kernel and a dtype. That name need not be exact."""
    if (op := failure.logged_op) is None:
        return _in_method(connection, failure, method)
    steps = [x for x in method.steps.values() if x.kernel and same_kernel(x.kernel, op)]
    t = s.program_tensor.c
    query = sa.select(t.id).where(t.method_id == method.id, t.dtype == failure.logged_dtype)
    tensors = set(connection.scalars(query))
    if typed := [step for step in steps if tensors.intersection(step.reads + step.writes)]:
        return _at_steps(connection, method, typed)
    note = f"no call of {op} in {method.name} has a tensor of {failure.logged_dtype}"
    return FailureSite(True, note, method.id)


def _at_backend(connection: sa.Connection, failure: Failure, method: MethodFacts) -> FailureSite:
    steps = [step for step in method.steps.values() if step.backend == failure.logged_backend]
    if not steps:
        return _misfit(f"{method.name} has no delegate of {failure.logged_backend}")
    if failure.kind is FailureKind.MISSING_BACKEND:
        return FailureSite(True, None, method.id, fitting_instructions=len(steps))
    if len(steps) == 1:
        return _at_steps(connection, method, steps)
    note = f"{method.name} has {len(steps):,} such delegates, and the log does not say which"
    return FailureSite(True, note, method.id, fitting_instructions=len(steps))


def _at_input(connection: sa.Connection, failure: Failure, method: MethodFacts) -> FailureSite:
    c = s.signature.c
    query = sa.select(s.signature).where(c.method_id == method.id, c.kind == "input")
    inputs = connection.execute(query.order_by(c.position)).all()
    position = failure.logged_input
    if position is not None and position >= len(inputs):
        return _misfit(f"{method.name} has only {counted(len(inputs), 'input')}")
    if position is None or failure.cause is FailureCause.COUNT:
        listed = (
            f": {'; '.join(map(_input_type, inputs))}" if 0 < len(inputs) <= _MAX_LISTED else ""
        )
        needs = f"{counted(len(inputs), 'input')}{listed}"
        return FailureSite(True, None, method.id, program_needs=needs)
    row = inputs[position]
    is_same_shape = failure.logged_shape is None or (
        row.shape is not None and parse_shape(row.shape) == parse_shape(failure.logged_shape)
    )
    refused = FailureCause.STATIC_SHAPE if row.is_dynamic else FailureCause.BOUND
    if (
        failure.logged_dtype not in (None, row.dtype)
        or not is_same_shape
        or failure.cause is refused
    ):
        return _misfit(f"input {position} of {method.name} is {_input_type(row)}")
    return FailureSite(True, None, method.id, program_needs=_input_type(row))


def _input_type(row: Row) -> str:
    if row.shape is None:
        return str(row.dtype)
    return f"{row.dtype} {'up to ' if row.is_dynamic else ''}{row.shape}"


def _in_method(connection: sa.Connection, failure: Failure, method: MethodFacts) -> FailureSite:
    """Locate a failure that names no instruction or input, and at most an arena."""
    if failure.logged_arena is None:
        return FailureSite(True, None, method.id if failure.logged_method else None)
    a = s.arena.c
    own = (a.method_id == method.id, a.position == failure.logged_arena)
    size = connection.scalar(sa.select(a.size_bytes).where(*own))
    if size is None or size < (failure.requested_bytes or 0):
        planned = f"plans {counted(size or 0, 'byte')} in arena {failure.logged_arena}"
        return _misfit(f"{method.name} {planned}")
    return FailureSite(True, None, method.id, program_needs=counted(size, "byte"))


def _at_steps(connection: sa.Connection, method: MethodFacts, steps: Sequence[Step]) -> FailureSite:
    """Locate a failure at the first of these steps. It has a layer if all its operators do."""
    i, o = s.instruction.c, s.operator.c
    own = (i.method_id == method.id, i.position == steps[0].position)
    instruction = connection.execute(sa.select(i.id, i.write_back_of_id).where(*own)).one()
    linked = sa.select(s.instruction_operator.c.operator_id).filter_by(
        instruction_id=instruction.id
    )
    is_its_own = o.id.in_(linked) | o.id.in_(list(filter(None, [instruction.write_back_of_id])))
    operators = connection.execute(sa.select(o.module, o.source_id).where(is_its_own)).all()
    found = FailureSite(True, None, method.id, instruction.id, len(steps))
    modules, sources = {row.module for row in operators}, {row.source_id for row in operators}
    if len(modules) == 1:
        source = sources.pop() if len(sources) == 1 else None
        return found._replace(failed_module=modules.pop(), failed_source_id=source)
    if not modules:
        why = "the graph has no operator for it" if method.stage else "its ETRecord is not loaded"
        return found._replace(fit_note=why)
    around = common_module(modules)
    layers = f"{len(modules):,} layers" + (f" of {layer_name(around)}" if around else "")
    return found._replace(fit_note=f"that instruction computes {layers}")


_LOCATORS: dict[FailureKind, Callable[[sa.Connection, Failure, MethodFacts], FailureSite]] = {
    FailureKind.KERNEL: _at_instruction,
    FailureKind.DELEGATE: _at_instruction,
    FailureKind.MISSING_OPERATOR: _at_missing_kernel,
    FailureKind.EXCLUDED_DTYPE: _at_dtype,
    FailureKind.ABORT: _at_dtype,
    FailureKind.DELEGATE_INIT: _at_backend,
    FailureKind.MISSING_BACKEND: _at_backend,
    FailureKind.INPUT: _at_input,
}
