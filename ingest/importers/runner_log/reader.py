"""Read the statistics that ExecuTorch's LLM runners print after each reply.

They print them twice: as JSON after `PyTorchObserver` on standard output, and as sentences through
the runtime's logger. An Android app has no standard output, so logcat may hold only the sentences.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from etdb.ingest.decoding.device_log import Message, read_messages
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.link.runs.phases.from_log import reported_turns
from etdb.ingest.records.phases import MAX_TOKENS, Report
from etdb.notes import warn
from etdb.text.numbers import counted

MAX_REPORTS = 100_000
#: A report is under 1,000 characters. A terminal wraps it, and other processes write in between.
_MAX_CHARACTERS, _MAX_LINES = 4096, 100
_MAX_STAMP = 2**63

#: An app may log the JSON without the marker, so its first key counts too.
_OPENING = re.compile(
    r'PyTorchObserver *(?=\{)|(?=\{\\?"+(?:prompt_tokens|(?:prefill|decode)_token_per_sec)\\?"+:)'
)
_QUOTE = re.compile(r'\\?"+')  # Escaped, if the log was exported as JSON or CSV.
#: The multimodal runner logs this after each prefill.
_MULTIMODAL = "RSS after multimodal input processing"

_COUNTS = re.compile(r"Prompt Tokens: (\d{1,10})\s+Generated Tokens: (\d{1,10})(?!\d)")
_SENTENCES = {
    "load_ms": "Model Load Time",
    "prefill_ms": "Prompt evaluation",
    "decode_ms": r"Generated \d+ tokens",
    "first_token_ms": "Time to first generated token",
    "total_sampling_ms": r"Sampling time over \d+ tokens",
}
_SECONDS = r":\s+(\d{1,8}\.\d{1,9}) \(seconds\)"

#: A report's line, and the report or why it cannot be read.
_Found = tuple[int, Report | str]


def read_reports(span: Span, file: str) -> list[Report]:
    """Return the log's reports in order. Damaged ones are left out, with a warning."""
    messages = read_messages(span)
    found = list(_limited(_json_reports(messages)))
    if not any(isinstance(report, Report) for _, report in found):
        found += _limited(_worded_reports(messages))
    reports = [report for _, report in found if isinstance(report, Report)]
    faults = [f"line {line}: {cause}" for line, cause in found if isinstance(cause, str)]
    if not reports:
        raise FormatError(
            faults[0] if faults else "the runner's statistics are too damaged to find"
        )
    if faults:
        warn(f"{file}: left out {counted(len(faults), 'damaged report')}; {faults[0]}")
    # Both the runner and the app that called it may have printed a report.
    reports = list(dict.fromkeys(reports)) if reports[0].started_at_ms else reports
    is_multimodal = any(_MULTIMODAL in message.text for message in messages)
    return _with_own_prompts(reports) if is_multimodal else reports


def _with_own_prompts(reports: list[Report]) -> list[Report]:
    """Take the earlier turns out of each prompt's count, where the multimodal runner has them.

    It reports its position in the cache. That starts over only if the runner is reset.
    """
    own = reports[:1]
    for (before, report), turn in zip(pairwise(reports), reported_turns(reports)[1:], strict=True):
        added = report.prompt_tokens - before.prompt_tokens - before.generated_tokens
        is_same_runner = (before.loaded_at_ms, before.load_ms) == (
            report.loaded_at_ms,
            report.load_ms,
        )
        continues = is_same_runner and added > 0 and turn.continues is not False
        own.append(replace(report, prompt_tokens=added) if continues else report)
    return own


def _limited(found: Iterator[_Found]) -> Iterator[_Found]:
    for count, each in enumerate(found, 1):
        if count > MAX_REPORTS:
            raise FormatError(f"it holds more than {MAX_REPORTS:,} reports; split it")
        yield each


def _following(messages: Sequence[Message], index: int) -> Iterator[str]:
    """Yield what the writer of a message wrote in the lines soon after it."""
    later = messages[index + 1 : index + _MAX_LINES]
    return (message.text for message in later if message.writer == messages[index].writer)


def _json_reports(messages: Sequence[Message]) -> Iterator[_Found]:
    for index, message in enumerate(messages):
        for opening in _OPENING.finditer(message.text) if "{" in message.text else ():
            is_marked = bool(opening[0])
            if not is_marked and message.text.endswith("PyTorchObserver ", 0, opening.start()):
                continue
            text = message.text[opening.end() : opening.end() + _MAX_CHARACTERS].strip()
            for more in _following(messages, index):
                if "}" in text or len(text) > _MAX_CHARACTERS:
                    break
                text += more.strip()
            text = text[: text.find("}") + 1] or text
            # Servers log other JSON that begins with prompt_tokens.
            if is_marked or "inference_start_ms" in text:
                yield message.line, _from_json(_QUOTE.sub('"', text))


def _from_json(text: str) -> Report | str:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return "the runner's statistics are cut short or garbled"
    counts = [fields.get("prompt_tokens"), fields.get("generated_tokens")]
    if not all(type(count) is int and 0 <= count <= MAX_TOKENS for count in counts):
        return "prompt_tokens and generated_tokens are not both counts"
    for name, value in fields.items():
        is_time = name.endswith("_ms") or name.startswith("SCALING")
        if is_time and not (type(value) in (int, float) and 0 <= value < _MAX_STAMP):
            return f"{name} is not a time"
    return Report(counts[0], counts[1], **_times(fields))


def _times(fields: dict[str, Any]) -> dict[str, float | None]:
    """Return a report's times. A runner leaves a stamp that it does not take at 0."""
    per_ms = max(fields.get("SCALING_FACTOR_UNITS_PER_SECOND") or 1000, 1) / 1000

    def time(name: str) -> float | None:
        value = fields.get(f"{name}_ms")
        return None if value is None else float(value / per_ms)

    def between(first: str, last: str) -> float | None:
        start, end = time(first), time(last)
        # The stamps are the time of day, which can be set back.
        return end - start if start is not None and end and start <= end else None

    prefilled = bool(time("prompt_eval_end"))
    return {
        "loaded_at_ms": time("model_load_start") or None,
        "started_at_ms": time("inference_start") or None,
        "load_ms": between("model_load_start", "model_load_end"),
        "first_token_ms": between("inference_start", "first_token"),
        "prefill_ms": between("inference_start", "prompt_eval_end"),
        "decode_ms": between("prompt_eval_end", "inference_end") if prefilled else None,
        "total_sampling_ms": time("aggregate_sampling_time"),
        "total_execution_ms": time("aggregate_model_execution_time") or None,
    }


def _worded_reports(messages: Sequence[Message]) -> Iterator[_Found]:
    for index, message in enumerate(messages):
        if counts := _COUNTS.search(message.text):
            own = "\n".join(_following(messages, index)).partition("Prompt Tokens: ")[0]
            yield message.line, _from_words(int(counts[1]), int(counts[2]), own)


def _from_words(prompt_tokens: int, generated_tokens: int, text: str) -> Report | str:
    found = {name: re.search(words + _SECONDS, text) for name, words in _SENTENCES.items()}
    times = {name: round(float(each[1]) * 1000, 3) for name, each in found.items() if each}
    if max(prompt_tokens, generated_tokens) > MAX_TOKENS or "decode_ms" not in times:
        return "the runner's statistics are cut short or garbled"
    load_ms = times.pop("load_ms", None) or None
    return Report(prompt_tokens, generated_tokens, load_ms=load_ms, **times)
