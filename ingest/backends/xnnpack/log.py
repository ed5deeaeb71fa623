"""Read XNNPACK's messages, each of which is one line unless a terminal wrapped it:

    WhyNoPartition: Node NAME was not partitioned because REASON.

Line breaks cannot hide the opening, whose words are known. The reason runs on to a full stop, over
lines that are full. Whether a break took the place of a space follows from how the log was wrapped.
"""

import logging
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from etdb.ingest.backends.partitioners import Partitioner
from etdb.ingest.backends.xnnpack.remedies import REMEDIES
from etdb.ingest.decoding.log_lines import Line, shape, without_spaces, wrapped
from etdb.ingest.decoding.span import FormatError
from etdb.ingest.records.partition_log import PartitionLog, Rejection

_WORDS = ("WhyNoPartition:", "Node", "was", "not", "partitioned", "because")
_MARKER, _BECAUSE = (wrapped("".join(words)) for words in (_WORDS[:2], _WORDS[2:]))
_OPENING = re.compile(rf"{_MARKER}\s+(\w[\w\s]{{0,600}}?){_BECAUSE}|{_MARKER}\s+(?=\w)")
#: The message ends in a full stop, after which a logging format may have put more.
_SENTENCE = re.compile(r"(.+)\.(?=$|[\s\"'])")
_NEXT_SENTENCE = re.compile(r" +[A-Z]([a-z]|$)")
_SUFFIX = re.compile(r"\. +[(\[]")
#: The full stops that XNNPACK has inside its reasons, as they look with a line break after them.
_INNER_STOP = re.compile(
    r"\.\n\.( |$)|\d\.\n\d+(\. |\.?$)|\b(mean|max|torch)\.\n[a-z]"
    r"|\.\n *(Output|Expecting)( shape| non-|$)"
)
_MAX_SPACES = 2  # The longest run of them in a reason. More are indentation or room left over.
_MAX_LINES = 200  # Of one message, or of its logging prefix.
_MAX_ON_A_LINE = 20  # Messages. Processes that share a log may run a few together.
_HEAD = 8  # The characters by which one logging prefix is known to resemble another.
#: The operators for which its partitioner has a configuration, in ExecuTorch 1.5.
_SUPPORTED = """
_clone_dim_order.default _native_batch_norm_legit_no_training.default _softmax.default
_to_dim_order_copy.default abs.default add.Tensor addmm.default avg_pool2d.default bmm.default
cat.default ceil.default choose_qparams_affine.default clamp.default clone.default
constant_pad_nd.default convolution.default cos.default dequantize_affine.default
dequantize_per_tensor.default div.Tensor exp.default floor.default gelu.default
hardswish.default hardtanh.default leaky_relu.default linear.default log.default max.dim
max_pool2d.default maximum.default mean.dim minimum.default mm.default mul.Tensor neg.default
permute_copy.default pow.Tensor_Scalar prelu.default quantize_affine.default
quantize_per_tensor.default relu.default rsqrt.default sigmoid.default sin.default
slice_copy.Tensor sqrt.default sub.Tensor tanh.default unsqueeze_copy.default
upsample_bilinear2d.vec view_copy.default
"""


class XnnpackPartitioner(Partitioner):
    title = "XNNPACK"
    loggers = tuple(
        f"executorch.backends.xnnpack.partition.config.{module}"
        for module in ("gemm_configs", "generic_node_configs", "node_configs", "xnnpack_config")
    )
    level = logging.DEBUG
    hints = ("WhyNo", "Partition:", "partitioned", "because")
    openings = ("WhyNo",)
    preserved_ops = frozenset(
        {
            "aten.hardswish.default",
            "aten.linear.default",
            "aten.max_pool2d.default",
            "aten.prelu.default",
            "aten.upsample_bilinear2d.vec",
            "torchao.choose_qparams_affine.default",
            "torchao.dequantize_affine.default",
            "torchao.quantize_affine.default",
        }
    )
    supported_ops = frozenset(_SUPPORTED.split())
    dtypes = frozenset({"float32", "float16"})
    skips_branches = True
    remedies = REMEDIES

    def wrote(self, text: str) -> bool:
        return any(found[1] for found in _OPENING.finditer(text))

    def read(self, lines: Sequence[Line]) -> PartitionLog:
        return PartitionLog(*_read_messages(lines))


class _Opening(NamedTuple):
    """A message up to its reason. Lines are indices."""

    node: str | None  # None if the rest of the opening is lost.
    first: int
    last: int
    rest: str  # What follows it on its last line.


class _Rejection(NamedTuple):
    node: str
    lines: range
    rest: str
    is_cut: bool = False


def _read_messages(lines: Sequence[Line]) -> tuple[list[Rejection], list[str]]:
    """Return the rejections, and a sentence on each that could not be read for certain."""
    openings = list(_openings(lines))
    doubts = [
        f"line {each.first + 1}: a message breaks off before its reason"
        for each in openings
        if each.node is None
    ]
    if len(doubts) == len(openings):
        return [], doubts
    log = _Log(lines, openings)
    rejections = []
    for reason in log.reasons:
        text, guesses = log.text_of(reason)
        where = f"line {reason.lines[-1] + 1}: the reason for {reason.node}"
        if reason.is_cut:
            doubts.append(f"{where} is cut short")
            text += " (cut short in the log)"
        doubts += [f"{where} is wrapped at {guess}, where a space may belong" for guess in guesses]
        rejections.append(Rejection(reason.node, text))
    return rejections, doubts + log.doubts


def _openings(lines: Sequence[Line]) -> Iterator[_Opening]:
    starts = [0, *accumulate(len(line.text) + 1 for line in lines)]
    text = "\n".join(line.text for line in lines)
    begun: Counter[int] = Counter()
    for found, following in pairwise([*_OPENING.finditer(text), None]):
        assert found is not None
        first, last = (bisect_right(starts, at) - 1 for at in (found.start(), found.end() - 1))
        begun[first] += 1
        if begun[first] > _MAX_ON_A_LINE:
            raise FormatError(
                f"line {first + 1} holds more than {_MAX_ON_A_LINE} of XNNPACK's messages; "
                "save the log with its line breaks"
            )
        end = min(starts[last + 1] - 1, following.start() if following else len(text))
        rest = text[found.end() : end]
        yield _Opening(found[1] and without_spaces(found[1]), first, last, rest)


def _is_finished(text: str) -> bool:
    """Return whether a reason may end with this text."""
    sentence = _SENTENCE.match(f" {text}")
    return sentence is not None and not _NEXT_SENTENCE.match(text, sentence.end() - 1)


def _goes_on(text: str, following: str) -> bool:
    return text.endswith(".") and bool(_INNER_STOP.search(f"{text}\n{following}"))


def _head(line: Line) -> str:
    return shape(line.text.lstrip()[:_HEAD])


class _Log:
    """A log's messages, with what they show of how it was wrapped."""

    def __init__(self, lines: Sequence[Line], openings: Sequence[_Opening]) -> None:
        self.lines = lines
        self.doubts: list[str] = []
        whole = [each for each in openings if each.node]
        self.is_wrapped = any(o.first < o.last or not _is_finished(o.rest) for o in whole)
        # Other output, and a long word, may have reached a wrapped log without being wrapped.
        measured = [lines[n] for o in whole for n in range(o.first, o.last + 1)]
        spaced = [line for line in measured if " " in line.text.strip()] or measured
        self.width = max(line.width for line in (spaced if self.is_wrapped else lines))
        self.reasons: list[_Rejection] = []
        limits = [*(each.first for each in openings[1:]), len(lines)]
        for opening, limit in zip(openings, limits, strict=True):
            if opening.node:
                self.reasons.append(self._reason(opening, opening.node, limit))
        breaks = {n for o in whole for n in range(o.first, o.last)}
        in_opening = [pair for n in breaks if (pair := self._words_around(n))]
        breaks.update(n for reason in self.reasons for n in reason.lines[:-1])
        self.width = max([self.width, *(lines[n].width for n in breaks)])
        self.at_words = any(
            lines[n].width < self.width - _MAX_SPACES or lines[n + 1].indent > _MAX_SPACES
            for n in breaks
        )
        self.at_characters = any(lines[n + 1].indent == 1 for n in breaks) or any(
            left + right in _WORDS[1:] and len(left + right) < self.width // 2
            for left, right in in_opening
        )
        self.is_padded = all(lines[r.lines[-1]].ends_in_space for r in self.reasons)
        self.words = {word for line in measured for word in line.text.split()[1:-1]}

    def _is_full(self, number: int) -> bool:
        """Return whether the next line's first word would not have fitted on this line."""
        following = self.lines[number + 1].text.split(maxsplit=1)
        used = self.lines[number].width + _MAX_SPACES
        return bool(following) and used + len(following[0]) > self.width

    def _words_around(self, number: int) -> tuple[str, str] | None:
        above, below = (self.lines[n].text.split() for n in (number, number + 1))
        return (above[-1], below[0]) if above and below else None

    def _reason(self, opening: _Opening, node: str, limit: int) -> _Rejection:
        """Find the lines of a reason, which ends before the line `limit`."""
        first = opening.last
        texts = [opening.rest, *(self.lines[n].text for n in self._continuations(opening, limit))]
        ends = [
            index
            for index, (text, following) in enumerate(pairwise([*texts, ""]))
            if _is_finished(text) and not _goes_on(text, following)
        ]
        if not ends:
            is_cut = self.lines[first].width >= self.width - 1 or not _SENTENCE.match(opening.rest)
            return _Rejection(node, range(first, first + 1), opening.rest, is_cut)
        end = ends[0]
        has_other_end = ends[1:] and not _SUFFIX.search(" ".join(texts))
        if self.is_wrapped and has_other_end and texts[end].endswith("."):
            self.doubts.append(f"line {first + end + 1}: the reason for {node} may go on below")
        return _Rejection(node, range(first, first + end + 1), opening.rest)

    def _continuations(self, opening: _Opening, limit: int) -> Iterator[int]:
        """Yield the lines onto which the message may have been wrapped."""
        floor = self.reasons[-1].lines.stop if self.reasons else 0
        start = opening.first
        while start > max(floor, opening.first - _MAX_LINES) and self._is_full(start - 1):
            start -= 1
        # A line that begins as this message's logging prefix does is another message.
        heads = {_head(self.lines[n]) for n in range(start, opening.first + 1)}
        for number in range(opening.last + 1, min(limit, opening.last + _MAX_LINES)):
            if not self._is_full(number - 1) or _head(self.lines[number]) in heads - {"."}:
                return
            yield number

    def text_of(self, reason: _Rejection) -> tuple[str, list[str]]:
        """Join a reason's lines. Also return the words around each break that was guessed."""
        text, guesses = reason.rest, []
        for number, below in pairwise(reason.lines):
            words = self._words_around(number)
            is_space = self._is_space(number, *words) if words and text else True
            if is_space is None and words:
                guesses.append(repr("|".join(words)))
            text += " " * bool(is_space) + self.lines[below].text.lstrip()
        if suffix := _SUFFIX.search(text):
            text = text[: suffix.start() + 1]
        sentence = None if reason.is_cut else _SENTENCE.match(text)
        return " ".join((sentence[1] if sentence else text).split()), guesses

    def _is_space(self, number: int, left: str, right: str) -> bool | None:
        """Return whether the break after a line stands for a space, or None if that is unknown."""
        above, below = self.lines[number], self.lines[number + 1]
        if right.strip(".") == "" or re.search(r"[A-Za-z]-$", left):
            return False
        if 0 < below.indent <= _MAX_SPACES or left.endswith(","):
            return True
        if self.at_words and self.at_characters:  # It was wrapped in more than one way.
            return False if left + right in self.words else None
        if above.width < self.width:
            return True
        if self.at_characters:
            return False
        # Wrapping at words cuts only a word that no line could hold.
        is_long = len(left + right) > len(above.text) - below.indent
        if (self.at_words and not is_long) or (above.ends_in_space and not self.is_padded):
            return True
        return False if left + right in self.words else None
