"""Plan the calls that prefill a prompt and decode a reply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from etdb.errors import UsageError
from etdb.ingest.records.phases import MAX_TOKENS, PhasedCall
from etdb.ingest.records.program import Method
from etdb.notes import note, warn
from etdb.runner.cases import Case, convert_inputs
from etdb.runner.llm.decoder import Decoder, most_tokens, takes
from etdb.runner.llm.prompt import TokenOptions, given_prompt
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.timing.phases import DECODE, PREFILL

#: The default tokens of the prompt and of the reply. A shorter reply seldom shows how decode slows
#: with position. Logging takes far more time and space.
_DEFAULT_TOKENS, _DEFAULT_LOGGED_TOKENS = (64, 128), (8, 3)
_WARMUP_DECODE_STEPS = 2


class PlannedCall(NamedTuple):
    """One call. It adds the tokens from `start` up to `stop` to the context."""

    method: Method
    phase: str
    start: int
    stop: int


@dataclass(frozen=True)
class Generation:
    """The calls for one prompt and its reply. Each step is one test case."""

    decoder: Decoder
    prompt: list[int]
    origin: str  # Of the prompt, as in the `test_case` table.
    steps: list[PlannedCall]
    warmup_steps: int  # How many of the first steps the warm-up pass makes.
    repeats: int

    @property
    def calls(self) -> list[int]:
        """The step of each call."""
        return [*range(self.warmup_steps), *[*range(len(self.steps))] * self.repeats]

    @property
    def phases(self) -> tuple[PhasedCall, ...]:
        steps = (self.steps[index] for index in self.calls)
        return tuple(
            PhasedCall(step.phase, step.stop - step.start, step.start, number < self.warmup_steps)
            for number, step in enumerate(steps)
        )

    @property
    def feed(self) -> dict[str, Any]:
        """The arguments of the child's `TokenFeed`."""
        return {
            "prompt": self.prompt,
            "spans": [(self._first_token(step), step.stop) for step in self.steps],
            "vocabulary_size": self.decoder.vocabulary_size,
            "context_length": self.decoder.context_length,
        }

    def cases(self, tokens: Sequence[int] = ()) -> list[Case]:
        """Return each step's inputs. Without `tokens`, those still to be generated are zeros."""
        known = np.zeros(self.steps[-1].stop + 1, np.int64)
        known[: len(tokens or self.prompt)] = tokens or self.prompt
        cases = []
        for number, step in enumerate(self.steps):
            method = step.method
            inputs = [known[None, self._first_token(step) : step.stop]]
            if self.decoder.has_cache:  # It takes each token's position, or only the first's.
                [most] = method.tensors[method.inputs[1]].shape
                inputs.append(np.arange(step.start, step.stop)[:most])
            origin = self.origin if step.phase == PREFILL else "generated"
            cases.append(Case(method.name, origin, number, convert_inputs(method, inputs)))
        return cases

    def _first_token(self, step: PlannedCall) -> int:
        return step.start if self.decoder.has_cache else 0


def plan_generation(
    decoder: Decoder, options: TokenOptions, seed: int, repeats: int, is_logged: bool
) -> Generation:
    prompt = given_prompt(options, decoder.vocabulary_size)
    origin = "given" if prompt else "seeded"
    asked = len(prompt) if prompt else options.prompt_tokens
    prompt_tokens, decode_tokens = _lengths(decoder, asked, options.decode_tokens, is_logged)
    if prompt is None:
        random = np.random.default_rng(seed)
        prompt = random.integers(decoder.vocabulary_size, size=prompt_tokens).tolist()
        note(f"the prompt is token ids from the seed {seed}; {option('prompt_ids')} gives your own")
    steps = list(_prefill_steps(decoder, prompt_tokens))
    # A logged run is not for timing, and its checks need the state that the program starts with.
    warmup_steps = 0 if is_logged else len(steps) + min(decode_tokens, _WARMUP_DECODE_STEPS)
    positions = range(prompt_tokens, prompt_tokens + decode_tokens)
    steps += [PlannedCall(decoder.decode, DECODE, position, position + 1) for position in positions]
    if len({step.method.name for step in steps}) > 1 and not decoder.shares_cache:
        warn(
            f"{decoder.prefill.name} and {decoder.decode.name} do not share a KV cache, so the "
            "reply may not follow from the prompt. Export with share_mutable_buffers=True"
        )
    return Generation(decoder, prompt, origin, steps, warmup_steps, repeats)


def _lengths(
    decoder: Decoder, prompt: int | None, reply: int | None, is_logged: bool
) -> tuple[int, int]:
    """Return the tokens to prefill and to decode. Defaults shrink to fit a call and the context."""
    usual_prompt, usual_reply = _DEFAULT_LOGGED_TOKENS if is_logged else _DEFAULT_TOKENS
    context, widest = decoder.context_length, most_tokens(decoder.prefill)
    room = context or MAX_TOKENS
    if widest > 1:
        usual_prompt = min(usual_prompt, widest)
        if not context and prompt is None and reply is None:
            room = widest  # A context of unknown length holds at least one call's tokens.
    if prompt is None:
        prompt = max(min(usual_prompt, room * 2 // 3 if reply is None else room - reply), 1)
    if reply is None:
        reply = max(min(usual_reply, room - prompt), 0)
    if prompt + reply > room:
        raise UsageError(
            f"a prompt of {counted(prompt, 'token')} and {reply:,} more to decode need "
            f"{prompt + reply:,} positions, but the context holds {room:,}. Ask for fewer with "
            f"{option('prompt_tokens')} and {option('decode_tokens')}, or export a longer context"
        )
    return int(prompt), int(reply)


def _prefill_steps(decoder: Decoder, token_count: int) -> Iterator[PlannedCall]:
    """Yield the largest chunks that fit. What a static shape leaves over goes one token a call."""
    start = 0
    while start < token_count:
        method = decoder.prefill
        if not takes(method, min(most_tokens(method), token_count - start)):
            method = decoder.decode
        stop = min(start + most_tokens(method), token_count)
        yield PlannedCall(method, PREFILL, start, stop)
        start = stop
