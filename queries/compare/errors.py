"""Measure each candidate's error from stored rows, against one reference for all."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from etdb.accuracy.compare.metrics import measure
from etdb.errors import NoDataError
from etdb.notes import warn
from etdb.queries.catalog.contents import array_of
from etdb.queries.catalog.logged import read_cases
from etdb.queries.choice import among
from etdb.queries.compare.candidate import Candidate
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.text.numbers import counted
from etdb.text.words import joined

#: An error below this is float32's rounding, and counts as none.
ROUNDING = 1e-4
#: A build with more error than this is not picked: the noise is within 12 dB of the signal.
MAX_ERROR = 0.25

#: A method's name, and what identifies each of its inputs.
_Case = tuple[str, tuple[Hashable, ...]]
#: The rows of `tensor` that each case gave, or should give.
_Outputs = Mapping[_Case, Sequence[Row]]


@dataclass
class OutputErrors:
    """The errors of the candidates on one basis."""

    #: What they were measured against, and on what; it follows "the error is".
    basis: str | None = None
    values: dict[Candidate, float] = field(default_factory=dict)
    #: Why each of the others has none.
    reasons: dict[Candidate, str] = field(default_factory=dict)
    #: Whether a quantized build's is on random inputs, which may overstate it.
    is_on_noise: bool = False


def read_errors(
    connection: sa.Connection, candidates: Sequence[Candidate], method: str | None
) -> OutputErrors:
    """Use the basis that covers the most candidates. Of equals, the more direct one wins."""
    stored = {each: _StoredOutputs(connection, each, method) for each in candidates}
    # The most precise build is the best reference, and that is the largest of those in float.
    by_precision = sorted(candidates, key=lambda c: (stored[c].is_quantized, -(c.bytes or 0)))
    bases = [
        _against(connection, stored, each, is_expected=True)
        for each in by_precision
        if stored[each].expected
    ][:1]
    if not bases or not bases[0].values:
        usable = (c for c in by_precision if not stored[c].is_quantized and not c.failure)
        if reference := next((each for each in usable if stored[each].given), None):
            bases.append(_against(connection, stored, reference, is_expected=False))
    bases.append(_saved(connection, candidates, method))
    found = max(bases, key=lambda basis: len(basis.values))
    for each in candidates:
        if each not in found.values and each not in found.reasons:
            lacking = "no reference is stored for its outputs"
            found.reasons[each] = lacking if stored[each].given else "no run stored its outputs"
    if found.is_on_noise:
        warn(
            "the errors are on random inputs, on which a quantized build may do far worse than on "
            "real ones; give those to `etdb run --input`"
        )
    return found


class _StoredOutputs:
    """What a candidate's test cases expect, and what its runs gave for them."""

    def __init__(self, connection: sa.Connection, candidate: Candidate, method: str | None) -> None:
        model_id = candidate.model.id
        self.expected: dict[_Case, Sequence[Row]] = {}
        cases: dict[int, _Case] = {}
        for row in names.methods_of(connection, model_id):
            for id_, case in read_cases(connection, row.id).items():
                if method in (None, row.name) and (inputs := case.get("input")):
                    cases[id_] = row.name, tuple(map(_identity, inputs))
                    if expected := case.get("expected_output"):
                        self.expected.setdefault(cases[id_], expected)
        self.given: dict[_Case, Sequence[Row]] = {}
        for run in reversed(candidate.runs):
            for id_, outputs in _first_outputs(connection, run):
                if id_ in cases:
                    self.given.setdefault(cases[id_], outputs)
        seeded = among(s.test_case.c.id, cases), s.test_case.c.origin == "seeded"
        self.random = {
            cases[id_] for id_ in connection.scalars(sa.select(s.test_case.c.id).where(*seeded))
        }
        quantizers = sa.select(1).select_from(s.quantizer.join(s.stage).join(s.method))
        self.is_quantized = bool(
            connection.scalar(quantizers.where(s.method.c.model_id == model_id).limit(1))
        )


def _identity(tensor: Row) -> Hashable:
    return tensor.dtype, tensor.shape, tensor.literal, tensor.sha256


def _first_outputs(connection: sa.Connection, run: Row) -> Iterator[tuple[int, Sequence[Row]]]:
    """Yield the outputs of each iteration that logged them, with its test case, in order.

    An LLM's later calls depend on its cache as well as on their inputs, so only its first counts.
    """
    i, logged = s.iteration.c, s.logged_value.c
    query = (
        sa.select(s.tensor, s.blob.c.sha256, s.iteration_case.c.test_case_id.label("case_id"))
        .add_columns(i.phase, i.token_position)
        .select_from(s.tensor.join(s.logged_value).outerjoin(s.blob))
        .join(s.iteration, i.id == s.tensor.c.iteration_id)
        .join(s.iteration_case, s.iteration_case.c.iteration_id == i.id)
        .where(i.run_id == run.id, logged.instruction_position.is_(None))
        .order_by(i.id, logged.position)
    )
    for rows in grouped((row.iteration_id, row) for row in connection.execute(query)).values():
        if rows[0].phase is None or rows[0].token_position == 0:
            yield rows[0].case_id, rows


def _against(
    connection: sa.Connection,
    stored: Mapping[Candidate, _StoredOutputs],
    reference: Candidate,
    is_expected: bool,
) -> OutputErrors:
    """Compare with what the reference's test cases expect, or else with what its run gave."""
    wanted = stored[reference].expected if is_expected else stored[reference].given
    whose = f"the {'expected ' * is_expected}outputs of {reference.name}"
    runners = {case: [c for c in stored if case in stored[c].given] for case in wanted}
    covered = max(runners.values(), key=len)
    cases = [case for case in wanted if set(covered) <= set(runners[case])]
    if not is_expected and len(covered) < 2:
        return OutputErrors()
    if (
        is_expected
        and len(covered) > 1
        and all(set(cases) <= set(stored[c].expected) for c in covered)
    ):
        whose = "the expected outputs that their test cases store"
    found = OutputErrors(f"against {whose}, on {counted(len(cases), 'input')}")
    for each, own in stored.items():
        if each not in covered:
            if own.given:
                found.reasons[each] = f"it did not run on the inputs behind {whose}"
            continue
        try:
            expects = [case for case in cases if is_expected and case in own.expected]
            if expects and _error(connection, own.expected, wanted, expects) > ROUNDING:
                found.reasons[each] = f"its test cases expect other outputs than {reference.name}'s"
                continue
            distance = _error(connection, own.given, wanted, cases)
        except NoDataError as error:
            found.reasons[each] = str(error)
            continue
        if MAX_ERROR < distance < math.inf and not expects and each.is_other_network(reference):
            found.reasons[each] = f"its modules and its outputs are unlike {reference.name}'s"
        else:
            found.values[each] = distance
    if not is_expected and len(found.values) == 1:  # Its own outputs say nothing of it.
        return OutputErrors(reasons=found.reasons)
    is_any_quantized = any(stored[each].is_quantized for each in found.values)
    found.is_on_noise = is_any_quantized and set(cases) <= stored[reference].random
    return found


def _error(
    connection: sa.Connection, given: _Outputs, wanted: _Outputs, cases: Sequence[_Case]
) -> float:
    """Return the root mean square of the float outputs' relative errors, as `quantization` does."""
    norms: dict[tuple[str, int], tuple[float, float]] = {}
    for case in cases:
        if len(given[case]) < len(wanted[case]):
            raise NoDataError("it has fewer outputs than the reference")
        # A method returns the buffers that it updated first, if at all.
        for place, pair in enumerate(zip(given[case][::-1], wanted[case][::-1], strict=False)):
            if "float" not in pair[1].dtype and "complex" not in pair[1].dtype:
                continue
            if "float" not in pair[0].dtype and "complex" not in pair[0].dtype:
                raise NoDataError(f"it gives {pair[0].dtype} where the reference has floats")
            actual, exact = (array_of(connection, row) for row in pair)
            if actual.shape != exact.shape and (actual.size, exact.size) != (1, 1):
                raise NoDataError("its outputs have other shapes than the reference's")
            if exact.size:
                if (distance := measure(actual.ravel(), exact.ravel())) is None:
                    return math.inf  # Its NaNs or infinities are not the reference's.
                noise, signal = norms.get((case[0], place), (0.0, 0.0))
                root = math.sqrt(exact.size)
                norms[case[0], place] = (
                    math.hypot(noise, root * distance.error_rms),
                    math.hypot(signal, root * distance.reference_rms),
                )
    if not (errors := [noise / signal for noise, signal in norms.values() if signal]):
        raise NoDataError("the reference has no float output, other than zeros")
    return math.hypot(*errors) / math.sqrt(len(errors))


def _saved(
    connection: sa.Connection, candidates: Sequence[Candidate], method: str | None
) -> OutputErrors:
    """Read what `quantization --save` stored, for the builds that share inputs and float build."""
    result, output = s.quantization_result.c, s.output_result.c
    query = (
        sa.select(s.method.c.model_id, result.inputs, result.float_model, output.relative_error)
        .select_from(s.output_result.join(s.quantization_result).join(s.stage).join(s.method))
        .where(among(s.method.c.model_id, [each.model.id for each in candidates]))
        .where(output.relative_error.is_not(None))
        .order_by(result.id, output.position)
    )
    rows = connection.execute(query if method is None else query.where(s.method.c.name == method))
    saved = grouped((row.model_id, row) for row in rows)
    bases = grouped(
        (tuple(dict.fromkeys((row.inputs, row.float_model) for row in saved[c.model.id])), c)
        for c in candidates
        if c.model.id in saved
    )
    if not bases:
        return OutputErrors()
    basis, covered = max(bases.items(), key=lambda item: len(item[1]))
    inputs, float_model = joined([each for each, _ in basis]), basis[0][1]
    found = OutputErrors(
        f"that of the quantized graph against {float_model or 'its float form'}, on {inputs}, as "
        "`etdb quantization` saved it; no backend ran"
    )
    for each in candidates:
        errors = [row.relative_error for row in saved.get(each.model.id, ())]
        if each in covered:
            found.values[each] = math.hypot(*errors) / math.sqrt(len(errors))
        elif each.model.name == float_model:
            found.values[each] = 0.0
        elif errors:
            found.reasons[each] = "its saved result is on other inputs, or another float build"
        else:
            found.reasons[each] = "it has no saved result of `etdb quantization`"
    return found
