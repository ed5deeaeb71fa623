"""Compare one method's iterations with its graph. Importing this imports torch."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any

from msgspec.structs import replace

from etdb.accuracy.compare.results import DIFFERS, DRIFT, REGION, Divergence, Region, StepResult
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device import requantizing, values
from etdb.accuracy.device.against_outputs import against_outputs
from etdb.accuracy.device.arguments import add_argument_details
from etdb.accuracy.device.by_site import compare_logged, locate, site_evidence
from etdb.accuracy.device.integer_inputs import IntegerInputs
from etdb.accuracy.device.method import DeviceMethod, Operand, Site
from etdb.accuracy.device.own_error import OwnJudge, ValueOf, blame_own_error
from etdb.accuracy.device.pairing import shows_same_inputs
from etdb.accuracy.device.replay import Replayed, Replayer
from etdb.accuracy.device.state.buffers import CarriedBuffer, RunState, describe_origin
from etdb.accuracy.device.state.call import CallReplay
from etdb.accuracy.device.state.facts import LOADED
from etdb.accuracy.device.weights import add_weight_details
from etdb.ingest.records.kernels import WRITE_BACK
from etdb.notes import note, warn
from etdb.queries.catalog.logged import Key, LoggedIteration
from etdb.store.labels import HELD_KINDS
from etdb.store.names import listed
from etdb.values.snapshots import CallValue

#: How a call's inputs are known: from the files, from its logged values, or only as a guess.
_STATED, _RECOVERED, _GUESSED = "stated", "recovered", "guessed"
_INPUTS_ASSUMED = "The dump has no inputs, so token ids and positions were read from its values"
_STATE_ASSUMED = "State that no logged call wrote was taken from the device"


class GraphComparer:
    """Must be given the run's iterations in order, since each may leave state for the next."""

    def __init__(self, method: DeviceMethod, tolerance: Tolerance, state: RunState) -> None:
        assert method.graph is not None and method.stage_id is not None
        self._method, self._graph, self._state = method, method.graph, state
        self._plain_tolerance = tolerance
        self._tolerance = method.widened(tolerance, method.is_quantized)
        self._output_tolerance = partial(method.widened, tolerance, False)
        self._replayer = Replayer(method.connection, method.graph, method.stage_id)

    def result(self, iteration: LoggedIteration, start: str) -> StepResult | None:
        """Compare one iteration. Return None if its inputs are not known."""
        method, sites = self._method, self._method.sites(iteration)
        buffers = self._state.before_call(method, start, self._replayer.weights)
        for basis, inputs in self._possible_inputs(iteration):
            call, judge = self._prepare(iteration, inputs, buffers, start)
            free = call.free()
            reference = method.snapshot(iteration, sites, _values_of(free))
            result = compare_logged(method, iteration, sites, reference, self._tolerance)
            # The results outlive this iteration, and must not keep its tensors in memory.
            values.drop_computed(reference)
            if basis == _GUESSED and not shows_same_inputs(self._graph, sites, result):
                free.computed.clear()
                continue
            forced = call.forced(free)
            if noisy := blame_own_error(
                result, sites, forced.value, self._requantized(call), judge
            ):
                free.obstacles[requantizing.TOO_NOISY] = None
                free.trusted |= noisy
            for obstacle in free.obstacles:
                warn(f"some values are not compared: {obstacle}")
            self._explain(iteration, sites, result, free, buffers)
            call.keep_state(free, forced)
            result.has_state = bool(buffers)
            result.assumptions += [_INPUTS_ASSUMED] * (basis == _RECOVERED)
            result.assumptions += [_STATE_ASSUMED] * call.is_partial
            return result
        self._lose_track(buffers)
        return None

    def follow(self, iteration: LoggedIteration, start: str) -> None:
        """Carry the state through an iteration that logged no values."""
        buffers = self._state.before_call(self._method, start, self._replayer.weights)
        if known := self._method.known_inputs(iteration):
            call, _ = self._prepare(
                iteration, list(map(self._replayer.load, known)), buffers, start
            )
            free = call.free()
            call.keep_state(free, call.forced(free))
        else:
            self._lose_track(buffers)

    def _requantized(self, call: CallReplay) -> ValueOf:
        """Return the values with activations rounded another way, evaluated only if asked for."""
        ids = requantizing.scale_ids(self._graph, self._graph.operators.values())
        replayed = cache(partial(call.with_scales_times, requantizing.OTHER_SCALE, ids))
        return lambda key: replayed().value(key)

    def _lose_track(self, buffers: dict[str, CarriedBuffer]) -> None:
        for name in self._replayer.updated:
            buffers[name].doubt()

    def _prepare(
        self,
        iteration: LoggedIteration,
        inputs: Sequence[Any],
        buffers: dict[str, CarriedBuffer],
        start: str,
    ) -> tuple[CallReplay, OwnJudge]:
        logged = iteration.outputs_by_key()
        tolerances = self._plain_tolerance, self._tolerance
        judge = OwnJudge(self._graph, logged, *tolerances, self._method.in_float16)

        def agrees(key: Key, expected: CallValue) -> bool:
            actual = values.stored(self._method.arrays, logged[key])
            actual = values.centred(actual, self._graph.zero_point(key[0]))
            return judge(key[0], actual, expected).verdict != DIFFERS

        call = CallReplay(self._method, self._replayer, iteration, inputs, buffers)
        call.excuse_unknown_state(agrees, start == LOADED)
        return call, judge

    def _possible_inputs(self, iteration: LoggedIteration) -> Iterator[tuple[str, list[Any]]]:
        """Yield the known inputs, or else those to try.

        A test case that reproduces the logged values checks more than inputs that were read from
        them. But each call of a method with state has new inputs, so cases are tried last there.
        """
        if known := self._method.known_inputs(iteration):
            yield _STATED, list(map(self._replayer.load, known))
            return
        sources = [self._inputs_of_cases(), self._recovered_inputs(iteration)]
        for source in sources[::-1] if self._method.state.names else sources:
            yield from source

    def _inputs_of_cases(self) -> Iterator[tuple[str, list[Any]]]:
        seen = set()
        for case in self._method.cases.values():
            content = tuple((row.sha256, row.literal) for row in case.get("input", ()))
            if content and content not in seen:
                seen.add(content)
                yield _GUESSED, list(map(self._replayer.load, case["input"]))

    def _recovered_inputs(self, iteration: LoggedIteration) -> Iterator[tuple[str, list[Any]]]:
        rows = (row for call in iteration.calls for row in (*call.inputs, *call.outputs))
        logged = {row.graph_value_id: row for row in rows if row.graph_value_id is not None}
        if inputs := self._integer_inputs.recover(logged):
            yield _RECOVERED, inputs

    @cached_property
    def _integer_inputs(self) -> IntegerInputs:
        constants = {
            str(value.id): self._replayer.weights[value.qualified_name]
            for value in self._graph.top_level(*HELD_KINDS)
            if value.qualified_name not in self._method.state.names
        }
        return IntegerInputs(self._graph, constants, self._replayer.load)

    def _explain(
        self,
        iteration: LoggedIteration,
        sites: Sequence[Site],
        result: StepResult,
        replayed: Replayed,
        buffers: dict[str, CarriedBuffer],
    ) -> None:
        """Find the layers behind the divergence, and those that the comparison skipped."""
        method = self._method
        evidence = site_evidence(method, iteration, sites, result)
        assert evidence is not None
        why = next(iter(replayed.obstacles), "no logged value that was compared depends on them")
        result.coverage = evidence.coverage(why, replayed.trusted)
        suspects = locate(evidence, sites, result, is_forced=True)
        is_explained = add_weight_details(method, sites, result, suspects)
        is_explained = is_explained or add_argument_details(method, result, suspects)
        if (found := result.divergence) and found.kind == DRIFT:
            is_harmless = evidence.do_outputs_agree()
            is_default = self._plain_tolerance.rtol is None
            if (
                not is_harmless
                and is_default
                and requantizing.is_only_rounding(self._graph, result)
            ):
                result.amplified_error = evidence.error_of_outputs()
                is_harmless = result.amplified_error is not None
            result.divergence = replace(found, is_harmless=is_harmless)
        elif found and not is_explained and found.node.target.op != WRITE_BACK:
            result.divergence = replace(found, state=describe_origin(method, suspects, buffers))
        if result.coverage.gaps and not result.diverges:
            self._check_gaps(iteration, result)

    def _check_gaps(self, iteration: LoggedIteration, result: StepResult) -> None:
        """Let a test case's expected outputs vouch for the operators that were skipped."""
        method, gaps = self._method, result.coverage.gaps
        if not method.cases.get(iteration.test_case_id or 0, {}).get("expected_output"):
            return
        expected = against_outputs(method, iteration, self._output_tolerance())
        names, outputs = list(dict.fromkeys(gaps)), expected.nodes[-1:]
        if wrong := [(n, v) for n in outputs for v in n.outputs if v.verdict == DIFFERS]:
            place = "at export or in the operators that were not checked"
            advice = "import the libraries of custom operators, and then use the Python API"
            region = Region(place, names, len(gaps), outputs, advice)
            why = "it differs from the test case's expected output"
            result.divergence = Divergence(*wrong[0], "unknown", why, REGION, region)
            result.nodes += outputs
            result.is_against_expected = True
        elif expected.coverage.checked and not expected.coverage.gaps:
            note(f"only the test case's expected outputs check {listed(names)}")
            checked = result.coverage.checked + len(gaps)
            result.coverage = replace(result.coverage, checked=checked, gaps=[])


def _values_of(replayed: Replayed) -> Callable[[Site, Operand], CallValue | None]:
    value = cache(replayed.value)  # One call's output is the next one's input.
    return lambda _, operand: value(operand.key)
