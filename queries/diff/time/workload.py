"""Compare two runs of an LLM on the same work, or say how their work differs.

A longer prompt, a later position and a larger context all add time without any change in the build.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

import sqlalchemy as sa

from etdb.queries.choice import among
from etdb.queries.diff.time.doubts import Doubt
from etdb.queries.diff.time.medians import FASTER, MIN_ITERATIONS, SLOWER
from etdb.store.views import view
from etdb.text.numbers import counted
from etdb.text.words import joined
from etdb.timing.phases import HOW_TO_STATE_PHASES

#: Replies whose middle positions are within this many, or this share, count as the same work.
_NEAR_POSITIONS, _NEAR_SHARE = 16, 0.05
_MOST_LISTED = 3
#: Follows positions from a log that does not say whether its turns share a context.
_IF_AFRESH = ", if each prompt began a new context"

#: Something of the base, and the same of the new side.
Names = tuple[str, str]
#: The indices of the samples that each side keeps.
Kept = tuple[list[int], list[int]]


class Prompt(NamedTuple):
    tokens: int
    #: The cache position of its first token, if that is known.
    position: int | None


class Match(NamedTuple):
    """The outcome of looking for the same work on both sides."""

    #: None if the sides keep all their samples.
    kept: Kept | None = None
    doubt: Doubt | None = None
    #: What was left out, if the rest can be compared.
    warning: str | None = None


def context_lengths(connection: sa.Connection, model_ids: Collection[int]) -> dict[int, int]:
    """Return the most positions that each model holds, by its KV cache or else its metadata."""
    cache, constant = view("kv_cache").c, view("constant_method").c
    stated = sa.select(constant.model_id, sa.literal(0), constant.value).where(
        among(constant.model_id, model_ids),
        constant.method == "get_max_context_len",
        constant.dtype == "int",
    )
    held = sa.select(cache.model_id, sa.literal(1), sa.cast(cache.context_length, sa.Text)).where(
        among(cache.model_id, model_ids), cache.context_length.is_not(None)
    )
    rows = connection.execute(sa.union_all(stated, held))
    ranked = sorted((rank, int(length), model_id) for model_id, rank, length in rows)
    return {model_id: length for _, length, model_id in ranked}


def context_doubt(names: Names, base: int | None, new: int | None) -> Doubt | None:
    """Return a doubt if the programs were exported for contexts of different lengths."""
    if base is None or new is None or base == new:
        return None
    return Doubt(
        "the context lengths differ",
        _against_the_load(new < base, new > base),
        f"the context lengths differ: {names[0]} holds {counted(base, 'position')} and {names[1]} "
        f"{new:,}. That alone changes the KV cache, and can change the time of attention",
    )


def match_prompts(
    names: Names, base: Sequence[Prompt | None], new: Sequence[Prompt | None]
) -> Match:
    """Keep the prompts that both sides have. None is a prompt of unknown length."""
    known = [[prompt for prompt in side if prompt] for side in (base, new)]
    if unknown := [name for name, side in zip(names, (base, new), strict=True) if None in side]:
        warning = (
            f"the length of the prompt is not known in {joined(unknown)}, so a difference in "
            f"prefill may be no change; to state it, {HOW_TO_STATE_PHASES}"
        )
        return Match(doubt=Doubt("the length of a prompt is unknown", (), warning))
    differ = (
        f"the prompts differ: {names[0]} has {describe_prompts(known[0])}, and {names[1]} has "
        f"{describe_prompts(known[1])}"
    )
    kept = _shared(*map(_in_context, known))
    if _is_all(kept, base, new):
        return Match()
    if kept[0]:
        shared = describe_prompts([known[0][index] for index in kept[0]])
        return Match(kept, warning=f"{differ}. Prefill is compared only on {shared}")
    allows = _against_the_load(_are_within(known[1], known[0]), _are_within(known[0], known[1]))
    warning = f"{differ}. That alone changes the time of a prefill; record both with one prompt"
    return Match(doubt=Doubt("the prompts differ", allows, warning))


def match_positions(names: Names, base: Sequence[int], new: Sequence[int]) -> Match:
    """Keep the decode steps at the positions that both sides reached."""
    kept = _shared(base, new)
    if _is_all(kept, base, new):
        return Match()
    if min(map(len, kept)) < min(MIN_ITERATIONS, len(base), len(new)):
        return Match(doubt=positions_doubt(names, base, new))
    shared = describe_positions([base[index] for index in kept[0]])
    return Match(kept, warning=f"{_reached(names, base, new)}. Decode is compared only at {shared}")


def match_steps(unknown: Sequence[str], base: Sequence[int], new: Sequence[int]) -> Match:
    """Keep the steps of a reply that both sides reached, since positions are unknown in some."""
    warning = (
        f"the positions of the decode steps are not known in {joined(unknown)}, so both runs are "
        f"taken to have had one prompt; to state them, {HOW_TO_STATE_PHASES}"
    )
    kept = _shared(base, new)
    return Match(kept if kept[0] else None, Doubt("its positions are unknown", None, warning))


def positions_doubt(
    names: Names, base: Sequence[int], new: Sequence[int], are_known: bool = True
) -> Doubt:
    """Return the doubt about steps at unlike positions. Unknown ones are the least possible."""
    before, after = median(base), median(new)
    return Doubt(
        "the runs decoded at different positions",
        _against_the_load(after < before, after > before) if are_known else (),
        f"{_reached(names, base, new)}{_IF_AFRESH * (not are_known)}. A later position has more "
        "to attend to, so a difference in decode may be no change; record both with one prompt "
        "and one length of reply",
    )


def are_near(one: float, other: float) -> bool:
    """Return whether two replies, by their middle positions, are about the same work a token."""
    return abs(one - other) <= max(_NEAR_POSITIONS, _NEAR_SHARE * min(one, other))


def _in_context(prompts: Sequence[Prompt]) -> list[Hashable]:
    """Tell prompts apart. One of unknown position may continue the one before it."""
    before = [None, *(prompt.tokens for prompt in prompts)]
    return [(p, before[index] if p.position is None else None) for index, p in enumerate(prompts)]


def describe_prompts(prompts: Sequence[Prompt]) -> str:
    """Describe prompts: `a prompt of 40 tokens`, `3 prompts of 12 and 40 tokens`."""
    sizes = list(
        dict.fromkeys(f"{n:,} (from position {at:,})" if at else f"{n:,}" for n, at in prompts)
    )
    if len(sizes) > _MOST_LISTED:
        least, most = (end(prompt.tokens for prompt in prompts) for end in (min, max))
        sizes = [f"{least:,} to {most:,}" if least < most else f"{least:,}"]
    count = "a prompt" if len(prompts) == 1 else counted(len(prompts), "prompt")
    return f"{count} of {joined(sizes)} {'token' if sizes == ['1'] else 'tokens'}"


def describe_positions(positions: Sequence[int]) -> str:
    first, last = min(positions), max(positions)
    return f"position {first:,}" if first == last else f"positions {first:,} to {last:,}"


def _reached(names: Names, base: Sequence[int], new: Sequence[int]) -> str:
    return (
        f"the context lengths differ between the runs: {names[0]} decoded at "
        f"{describe_positions(base)}, and {names[1]} at {describe_positions(new)}"
    )


def _against_the_load(is_lighter: bool, is_heavier: bool) -> tuple[str, ...]:
    """Return the verdicts that stand: slower though it had less to do, or faster with more."""
    return (SLOWER,) * is_lighter + (FASTER,) * is_heavier


def _are_within(small: Sequence[Prompt], large: Sequence[Prompt]) -> bool:
    """Return whether no prompt of `small` is longer, or later, than any of `large`."""
    return all(
        a.tokens <= b.tokens and a.position is not None and a.position <= (b.position or 0)
        for a in small
        for b in large
    )


def _is_all(kept: Kept, base: Sequence[object], new: Sequence[object]) -> bool:
    return (len(kept[0]), len(kept[1])) == (len(base), len(new))


def _shared(base: Sequence[Hashable], new: Sequence[Hashable]) -> Kept:
    """Keep the samples whose work both sides have, and in the same proportions."""
    before, after = Counter(base), Counter(new)
    both = before & after
    totals = [sum(side[work] for work in both) for side in (before, after)]
    if all(before[work] * totals[1] == after[work] * totals[0] for work in both):
        quotas = [Counter({work: side[work] for work in both}) for side in (before, after)]
    else:
        quotas = [both, both.copy()]
    return sorted(_latest(base, quotas[0])), sorted(_latest(new, quotas[1]))


def _latest(works: Sequence[Hashable], quota: Counter[Hashable]) -> Iterator[int]:
    """Yield the indices of the last samples of each work, as many as its quota."""
    for index in reversed(range(len(works))):
        if quota[works[index]] > 0:
            quota[works[index]] -= 1
            yield index
