"""Say what a prefill's figures are figures of: one prompt, or one of several calls."""

from etdb.notes import note, warn
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.timing.phases import PREFILL, prompts_in
from etdb.timing.recording import Recording
from etdb.timing.selection import IterationSelection


def explain_prefill(recording: Recording, selection: IterationSelection, method: str) -> None:
    """Describe the selected calls if they are a prefill's. Warn if they may differ in size."""
    if recording.phase != PREFILL:
        return
    if caveat := prompt_caveat(recording, selection, method):
        warn(caveat)
    elif numbers := selection.numbers(recording, method).tolist():
        rows = recording.executions[method]
        words = f"the prefill of {method} is {_calls(recording, method, numbers)}"
        if len(numbers) > len(prompts_in(rows, numbers)):
            note(f"{words}, so each time is that of one call; `etdb llm` times the whole prompt")
        elif numbers == [0]:
            note(f"{words}; as the first call, it also pays for what is done only once")


def prompt_caveat(recording: Recording, selection: IterationSelection, method: str) -> str | None:
    """Return a warning if the selected calls are a prefill's, and may differ in size."""
    numbers = selection.numbers(recording, method).tolist() if recording.phase == PREFILL else []
    sizes = {recording.executions[method][number].token_count for number in numbers}
    if len(numbers) < 2 or (len(sizes) == 1 and None not in sizes):
        return None
    return (
        f"the prefill of {method} is {_calls(recording, method, numbers)}, so a median is the "
        f"time of a middling call, and not of a prompt. `etdb llm` times whole prompts, and "
        f"{option('iterations', numbers[0])} shows one call"
    )


def _calls(recording: Recording, method: str, numbers: list[int]) -> str:
    """Describe calls with their sizes: `3 calls of 8 to 128 tokens`."""
    sizes = {recording.executions[method][number].token_count for number in numbers}
    calls = counted(len(numbers), "call")
    if None in sizes:
        return calls + " of unknown sizes" * (len(numbers) > 1)
    if sizes == {0}:  # Its tokens are counted on the method that it feeds.
        return calls
    least = f"{min(sizes):,} to " if len(sizes) > 1 else ""
    return f"{calls} of {least}{counted(max(sizes), 'token')}"
