"""What the user asks to generate, and the token ids of their prompt."""

import os
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from etdb.errors import UsageError
from etdb.ingest.decoding.arrays import read_arrays
from etdb.ingest.decoding.span import FormatError, Span, named
from etdb.ingest.records.phases import MAX_TOKENS
from etdb.text.arguments import option
from etdb.text.decoding import decode_text
from etdb.text.paths import expand_home

_SEPARATORS = str.maketrans(",;[]", "    ")
_MAX_DIGITS = 18
_MAX_MIB = 8  # Room for a million ids.


@dataclass(frozen=True)
class TokenOptions:
    """See `Database.run`."""

    prompt_tokens: int | None = None
    decode_tokens: int | None = None
    prompt_ids: Any = None

    def __post_init__(self) -> None:
        for keyword, least in (("prompt_tokens", 1), ("decode_tokens", 0)):
            count = getattr(self, keyword)
            is_count = isinstance(count, Integral) and least <= int(count) <= MAX_TOKENS
            if count is not None and not is_count:
                raise UsageError(
                    f"{option(keyword)} must be an integer from {least} to {MAX_TOKENS:,}, "
                    f"not {count!r}"
                )

    @property
    def are_given(self) -> bool:
        return any(value is not None for value in vars(self).values())


def given_prompt(options: TokenOptions, vocabulary_size: int) -> list[int] | None:
    """Return the user's token ids, cut to `prompt_tokens`, or None if they gave none."""
    if options.prompt_ids is None:
        return None
    ids, what = _read_ids(options.prompt_ids), option("prompt_ids")
    if options.prompt_tokens and options.prompt_tokens > len(ids):
        asked = option("prompt_tokens", options.prompt_tokens)
        raise UsageError(f"{asked} is more than the {len(ids):,} that {what} gives")
    if outside := [id_ for id_ in ids if not 0 <= id_ < vocabulary_size]:
        raise UsageError(
            f"{what} has the id {outside[0]}, but the model's ids run from 0 to "
            f"{vocabulary_size - 1}; use its own tokenizer"
        )
    return ids[: options.prompt_tokens]


def _read_ids(source: Any) -> list[int]:
    """Read ids from a list, an array, a tensor, text such as `1,2,3`, or a file."""
    if isinstance(source, str) and (ids := _parse_ids(source)):
        return ids
    if isinstance(source, str | os.PathLike):
        with named(os.fspath(source)):
            return _read_file(expand_home(source))
    try:
        return _array_ids(source)
    except FormatError as error:
        raise UsageError(f"{option('prompt_ids')}: {error}") from None


def _read_file(path: Path) -> list[int]:
    span = Span.of_file(path)
    if span.size > _MAX_MIB << 20:
        raise FormatError(f"it is over {_MAX_MIB} MiB, which is too large for a prompt's token ids")
    if path.suffix.lower() == ".npy":
        return _array_ids(read_arrays(span)[0])
    if ids := _parse_ids(decode_text(span.read())):
        return ids
    raise FormatError(
        "not a list of token ids. Give integers between commas or spaces, or a .npy file; "
        "etdb does not tokenize text"
    )


def _parse_ids(text: str) -> list[int] | None:
    words = text.translate(_SEPARATORS).split()
    are_ids = all(word.removeprefix("-").isdecimal() and len(word) <= _MAX_DIGITS for word in words)
    return [int(word) for word in words] if are_ids else None


def _array_ids(values: Any) -> list[int]:
    wanted = "token ids must be one row of integers"
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise FormatError(wanted) from error
    if array.dtype.kind not in "iu" or not array.ndim or not 0 < array.size == array.shape[-1]:
        raise FormatError(f"{wanted}, not {array.dtype} {list(array.shape)}")
    return [int(id_) for id_ in array.flat]
