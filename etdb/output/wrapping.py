"""Wrap sentences for a terminal."""

import re
import textwrap

from etdb.output.terminal import visible

_CODE = re.compile(r"`[^`]*`")


def wrapped(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    """Wrap text, but never within a name, a path or code, so that those can be copied."""
    # `visible` leaves no NUL, so one can stand in for a space.
    joined = _CODE.sub(lambda code: code[0].replace(" ", "\0"), visible(text))
    wrapper = textwrap.TextWrapper(
        width, first, rest, break_long_words=False, break_on_hyphens=False
    )
    return [line.replace("\0", " ") for line in wrapper.wrap(joined)]
