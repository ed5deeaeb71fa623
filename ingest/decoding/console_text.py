"""Search a console's log for a dump or other signs, and clean up its text. Needs no numpy."""

import re
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from etdb.ingest.decoding.span import CHUNK_BYTES, FormatError, Span
from etdb.text.decoding import decode_text

DIGIT = "[A-Za-z0-9+/=]"
#: A size and an offset, and then the identifier ED00, in base64.
DUMP_HEAD = re.compile(rf"{DIGIT}{{11}}FRDAw")

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[()][0-B]|[78=>])")
_SEPARATOR = re.compile("[\u2190-\u25ff]")  # Arrows and bars, with which a prefix may end.
#: What a web page or an editor makes of a pasted log's spaces and quotes.
_PLAIN = dict(zip("\xa0\u2018\u2019\u201c\u201d", " ''\"\"", strict=True))
_TYPESET = re.compile("|".join(_PLAIN))
_UNPRINTABLE = re.compile(r"[^\t\n -~]+")
#: What a board sends as it powers up or resets. It could pass for a byte order mark, or UTF-16.
#: A colour code at the start is not part of it.
_LINE_NOISE = re.compile(rb"\A[^ -~]+(?<!\x1b)(?=[^\0]{16})|(?:\0{8})+")
_TABLE_RULE = re.compile(rb"\xe2[\x94\x95][\x80-\xbf]")  # In UTF-8. They can be most of a log.
_NOT_TEXT = bytes(set(range(256)) - set(b"\t\r\n\x1b") - set(range(0x20, 0x7F)))

#: Signs of a dump. Each includes base64, so a script or manual that quotes the runner has none.
_SIGNS = [
    re.compile(rf'echo *"{DUMP_HEAD.pattern}'),
    re.compile(rf'"(?<={DIGIT}{{8}}") *\| *base64 *-d *>etdump\.bin'),
    re.compile(rf'#\[RUN THIS\].{{0,400}}?echo *"{DIGIT}{{16}}', re.DOTALL),
]
#: What is left of them when time stamps have come between a command's wrapped lines.
_QUOTED_IDENTIFIER = re.compile(r'"[^"]{0,80}FRDAw')
_PIPE = re.compile(r"\| *base64|base64 *-d")
_SIGN_BYTES = 4096  # More than any sign takes, in any encoding.
_MAX_UNSAMPLED_BYTES = 1 << 20
_PROBES, _PROBE_BYTES = 16, 1024
#: Each importer of logs asks about the same file.
_sampled: WeakKeyDictionary[Span, bool] = WeakKeyDictionary()
#: A text is read whole, which takes several times its size in memory, and more for each line.
MAX_TEXT_BYTES, MAX_TEXT_LINES = 1 << 30, 20_000_000


class TextTooLargeError(FormatError):
    """A text is beyond the limits, and so was not searched for any format's signs."""


def may_be_text(span: Span) -> bool:
    """Return False for a large file whose samples are all binary, which is not worth searching.

    Every search begins here, so this also raises for a text that is too large to read.
    """
    if span not in _sampled:
        is_text = span.size <= _MAX_UNSAMPLED_BYTES or any(map(_is_text, _probes(span)))
        if is_text and (limit := exceeded_limit(span)):
            raise TextTooLargeError(
                f"a text of over {limit}, the most that etdb reads. Split a log between runs, or "
                "keep only the lines that matter; for a C array, load the .pte itself"
            )
        _sampled[span] = is_text
    return _sampled[span]


def exceeded_limit(span: Span) -> str | None:
    """Return the limit on a text that this one is beyond, if any."""
    if span.size > MAX_TEXT_BYTES:
        return f"{MAX_TEXT_BYTES >> 30} GiB"
    lines = 0
    for start in range(0, span.size, CHUNK_BYTES) if span.size > MAX_TEXT_LINES else ():
        data = span.read(start, CHUNK_BYTES)
        lines += max(data.count(b"\n"), data.count(b"\r"))
        if lines > MAX_TEXT_LINES:
            return f"{MAX_TEXT_LINES:,} lines"
    return None


def holds_dump(span: Span) -> bool:
    """Return whether this is a log that contains a dump, or part of one."""
    return any(map(_has_sign, searchable_text(span)))


def searchable_text(span: Span) -> Iterator[str]:
    """Yield a file's printable ASCII in overlapping pieces, to search for a format's signs.

    Line breaks are left out, since a terminal may have wrapped a sign.
    """
    for start in range(0, span.size, CHUNK_BYTES) if may_be_text(span) else ():
        # Without its zero bytes, ASCII is the same in every encoding.
        data = span.read(start, CHUNK_BYTES + _SIGN_BYTES).translate(None, _NOT_TEXT)
        yield _ESCAPE.sub("", data.decode("ascii")).replace("\r", "").replace("\n", "")


def log_lines(span: Span) -> list[str]:
    """Return the log's lines, without terminal escape codes or non-ASCII characters."""
    # A device that sends CRLF through a driver that adds its own CR still means one line.
    data = span.read().replace(b"\r\r\n", b"\n")
    text = _ESCAPE.sub("", decode_text(_LINE_NOISE.sub(b"", data)))
    if text.replace("\0", "").count("base64") < data.replace(b"\0", b"").count(b"base64"):
        raise FormatError("the log mixes encodings, which would hide a dump; save it all as UTF-8")
    text = _TYPESET.sub(lambda found: _PLAIN[found[0]], text)
    return _UNPRINTABLE.sub("", _SEPARATOR.sub("|", text)).split("\n")


def _probes(span: Span) -> Iterator[bytes]:
    """Yield samples from the whole file, since a log may begin with any amount of noise."""
    for number in range(_PROBES + 1):
        yield span.read((span.size - _PROBE_BYTES) * number // _PROBES, _PROBE_BYTES)


def _is_text(probe: bytes) -> bool:
    probe = _TABLE_RULE.sub(b"-", probe)
    printable = len(probe.translate(None, _NOT_TEXT))
    return printable >= max(len(probe) / 5, 0.8 * (len(probe) - probe.count(0)))


def _has_sign(text: str) -> bool:
    is_stamped_dump = "base64" in text and _QUOTED_IDENTIFIER.search(text) and _PIPE.search(text)
    return bool(is_stamped_dump) or any(sign.search(text) for sign in _SIGNS)
