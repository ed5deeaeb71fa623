"""Put an LLM's rates, and its growth with position, into sentences."""

from collections.abc import Sequence

from etdb.output.cells import Cells
from etdb.queries.llm.growth import DRIFTS, GROWS, STEADY, TOO_SHORT, Growth, Steps
from etdb.store.labels import layer_name, shared_label
from etdb.text.numbers import counted, number, quantity, whole_percent
from etdb.text.words import joined, sentence
from etdb.timing.phases import DECODE, PREFILL
from etdb.timing.trend import FEWEST_POSITIONS, Line

WALL_CLOCK = "wall clock"
#: Slopes are given for this many positions, so that they read as ordinary times.
PER_POSITIONS = 100
#: A line is extended to at most this many times the positions that it was fitted to.
_FURTHEST = 8


def describe_rates(phases: Sequence[Cells]) -> str:
    """Give each phase's rate and the time to the first token, from rows of `llm_phase`."""
    parts: list[str] = []
    for row in phases:
        is_one_of_several = sum(other["phase"] == row["phase"] for other in phases) > 1
        subject = f"{row['phase']} by {row['method']}" if is_one_of_several else row["phase"]
        if (rate := row["tokens_per_s"]) is not None:
            unit = "" if parts else " tokens a second"
            parts.append(f"{subject}{'' if parts else ' runs'} at {number(rate, 3)}{unit}")
    words = joined(parts) or "no rate is known"
    waits = [row for row in phases if row["phase"] == PREFILL and row["first_token_ms"]]
    if len(waits) == 1:
        mean = "a mean of " if waits[0]["generations"] > 1 else ""
        words += f"; the first token takes {mean}{quantity(waits[0]['first_token_ms'], 'ms')}"
    return sentence(words)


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


def describe_growth(growth: Growth, context_length: int | None) -> str:
    """Say how decode slows with position. Pass the length up to which attention keeps growing."""
    steps, line = growth.steps, growth.line
    if growth.verdict == TOO_SHORT:
        return (
            f"Telling whether decode slows with position takes {FEWEST_POSITIONS} positions, and "
            f"this run has {len(set(steps.positions)):,}."
        )
    if line and growth.verdict == GROWS:
        names = [layer_name(layer.name) for layer in growth.layers if layer.grows]
        where = joined(names) if len(names) <= 3 else shared_label(names)
        words = f"Decode slows with position, in {where}: {_slope(line, steps)}."
        return f"{words} {_estimate(line, steps, context_length)}".rstrip()
    if line and growth.verdict == DRIFTS:
        return (
            f"Later decode steps are slower: {_slope(line, steps)}. No layer slows more than the "
            "rest, so the cause may be the device, such as its heat, and not the position."
        )
    if line and growth.verdict == STEADY:
        return f"Decode does not slow by as much as 5% {_range(steps)}."
    return f"The times are too noisy to tell whether decode slows {_range(steps)}."


def _range(steps: Steps) -> str:
    if not steps.is_absolute:
        return f"over {counted(int(steps.span) + 1, 'step')}"
    return f"from position {steps.positions.min():,.0f} to {steps.positions.max():,.0f}"


def _slope(line: Line, steps: Steps) -> str:
    low, high = (number(PER_POSITIONS * bound, 2) for bound in (line.low, line.high))
    gain = f"{number(PER_POSITIONS * line.slope, 2)} {steps.unit}"
    return (
        f"a step of {quantity(line.time, steps.unit)} in the model gains {gain} ({low} to {high}) "
        f"every {PER_POSITIONS} positions, {_range(steps)}"
    )


def _estimate(line: Line, steps: Steps, context_length: int | None) -> str:
    """Extend the line to the end of the context, or as far towards it as the data can bear."""
    if not context_length or not steps.is_absolute:
        return ""
    last = steps.positions.max()
    position = min(context_length, int(steps.positions.min() + _FURTHEST * steps.span))
    if position <= last + steps.span / 4:
        return ""
    where = f"position {position:,}" + (", the context's end," * (position == context_length))
    time = f"{number(line.at(position), 2)} {steps.unit}"
    return f"At that rate, a step at {where} would take an estimated {time}."
