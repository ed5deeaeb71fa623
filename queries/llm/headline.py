"""Put an LLM's rates, and its growth with position, into sentences."""

from collections.abc import Sequence

from etdb.output.cells import Cells
from etdb.queries.llm.growth import DRIFTS, GROWS, NOTABLE, STEADY, TOO_SHORT, DecodeSteps, Growth
from etdb.store.labels import layer_name, shared_label
from etdb.text.numbers import counted, number, quantity, whole_percent
from etdb.text.words import joined, sentence
from etdb.timing.phases import DECODE, PREFILL
from etdb.timing.trend import TrendLine

WALL_CLOCK = "wall clock"
#: Slopes are given for this many positions, so that they read as ordinary times.
PER_POSITIONS = 100
#: A line is extended to at most this many times the positions that it was fitted to.
_FURTHEST = 8
#: Real growth is mostly found in this many steps, and mostly missed in half as many.
_AMPLE_SPAN = 128
_LONGER = f"Growth often shows only in {_AMPLE_SPAN} decode steps or more."


def describe_rates(phases: Sequence[Cells]) -> str:
    """Give each phase's rate and the time to the first token, from rows of `llm_phase`."""
    parts: list[str] = []
    for row in phases:
        is_one_of_several = sum(other["phase"] == row["phase"] for other in phases) > 1
        subject = f"{row['phase']} by {row['method']}" if is_one_of_several else row["phase"]
        if (rate := row["tokens_per_s"]) is not None:
            unit = "" if parts else " tokens a second"
            parts.append(f"{subject}{'' if parts else ' runs'} at {number(rate, 3)}{unit}")
    words = joined(parts) or f"no rate is known, because {_why_no_rate(phases)}"
    waits = [row for row in phases if row["phase"] == PREFILL and row["first_token_ms"]]
    if len(waits) == 1:
        mean = "a mean of " if waits[0]["generations"] > 1 else ""
        words += f"; the first token takes {mean}{quantity(waits[0]['first_token_ms'], 'ms')}"
    return sentence(words)


def _why_no_rate(phases: Sequence[Cells]) -> str:
    if all(row["time_ms"] is None for row in phases):
        if phases[0]["calls"]:
            return "the times are cycles of an unknown clock; `etdb load --clock-hz` gives its rate"
        return "the runner's log gives no times"
    if any(row["time_ms"] for row in phases):
        return "the prompt's length is not"
    return "the clock measured no time"


def describe_basis(phases: Sequence[Cells]) -> str:
    """Say which clock the rates are by, and what loading took by the same one."""
    load = phases[0]["load_ms"]
    if phases[0]["basis"] != WALL_CLOCK:
        words = "That is time in the model, without tokenizing or sampling."
        return f"{words} Loading it took {quantity(load, 'ms')} more." if load else words
    words = "That is by the runner's wall clock, with tokenizing and sampling"
    for row in phases:
        if row["phase"] == DECODE and (share := in_model_pct(row)) is not None:
            words += f"; {whole_percent(share)} of decode is in the model"
            break
    return f"{words}." + (f" Loading took {quantity(load, 'ms')} more." if load else "")


def in_model_pct(row: Cells) -> float | None:
    """Return the part of a phase's wall clock that its calls took, if both are known and agree."""
    if row["basis"] != WALL_CLOCK or not row["in_model_ms"] or not row["time_ms"]:
        return None
    # The runner rounds each of its two stamps to a millisecond.
    if row["in_model_ms"] > row["time_ms"] + row["generations"]:
        return None
    return min(100.0, 100 * float(row["in_model_ms"] / row["time_ms"]))


def describe_growth(growth: Growth, context_length: int | None) -> list[str]:
    """Say how decode slows with position: the verdict, and then any sentence of evidence.

    `context_length` is the position up to which attention keeps growing, if that is known.
    """
    steps, line = growth.steps, growth.line
    if growth.verdict == TOO_SHORT:
        return [
            f"The run is too short to tell whether decode slows with position: record "
            f"{_AMPLE_SPAN} decode steps or more."
        ]
    if line and growth.verdict == GROWS:
        names = [layer_name(layer.name) for layer in growth.layers if layer.grows]
        who = joined(names) if len(names) <= 3 else shared_label(names)
        verb = "gains" if len(names) == 1 else "gain"
        return [
            f"Decode slows with position: {who} {verb} {_gain(line, steps)}.",
            f"{'It takes' if len(names) == 1 else 'They take'} {_ends(growth)}"
            f"{_estimate(line, steps, context_length)}. A whole step in the model takes a median "
            f"of {quantity(steps.median, steps.unit)}.",
        ]
    if line and growth.verdict == DRIFTS:
        return [
            f"Later decode steps are slower, by {_gain(line, steps)}: {_ends(growth)}.",
            "No layer is seen to slow more than the rest, so the cause may be the device, such as "
            "its heat, and not the position.",
        ]
    if line and growth.verdict == STEADY:
        verdict = f"Decode slows by less than {NOTABLE:.0%}, if at all, {_range(steps)}."
    else:
        verdict = f"The times are too noisy to tell whether decode slows {_range(steps)}."
    return [verdict, _LONGER] if steps.span + 1 < _AMPLE_SPAN else [verdict]


def _range(steps: DecodeSteps) -> str:
    if not steps.is_absolute:
        return f"over {counted(int(steps.span) + 1, 'step')}"
    return f"from position {steps.positions.min():,.0f} to {steps.positions.max():,.0f}"


def _gain(line: TrendLine, steps: DecodeSteps) -> str:
    slope, low, high = (number(PER_POSITIONS * each, 2) for each in line[:3])
    return f"{slope} {steps.unit} ({low} to {high}) every {PER_POSITIONS} tokens"


def _rough(time: float, steps: DecodeSteps) -> str:
    return f"{number(time, 2)} {steps.unit}"


def _ends(growth: Growth) -> str:
    (first, start), (last, end) = ((at, _rough(time, growth.steps)) for at, time in growth.ends)
    if not growth.steps.is_absolute:
        return f"about {start} at first and {end} after {last:,.0f} steps"
    return f"about {start} at position {first:,.0f} and {end} at {last:,.0f}"


def _estimate(line: TrendLine, steps: DecodeSteps, context_length: int | None) -> str:
    """Extend the line to the end of the context, or as far towards it as the data can bear."""
    if not context_length or not steps.is_absolute:
        return ""
    position = min(context_length, int(steps.positions.min() + _FURTHEST * steps.span))
    if position <= steps.positions.max() + steps.span / 4:
        return ""
    where = f"{position:,}" + ", the context's end" * (position == context_length)
    return f", and by that line an estimated {_rough(line.at(position), steps)} at {where}"
