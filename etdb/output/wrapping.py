"""Measuring and breaking text by terminal cells, in which a CJK character takes two."""

import re

# Names have few spaces, so a line may also end after the punctuation between their parts.
_PIECES = re.compile(r".+?(?:[ _/]+|[.,](?!\d) *|$)")


def text_width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def widest_piece(text: str) -> int:
    """The least width at which `wrap` need not break a word."""
    return max((text_width(piece.rstrip()) for piece in _PIECES.findall(text)), default=0)


def wrap(text: str, width: int) -> list[str]:
    """Break one line of text. Nothing is lost but the spaces at the breaks."""
    if text_width(text) <= width:
        return [text]
    lines = [""]
    for piece in _PIECES.findall(text):
        for part in [piece] if text_width(piece.rstrip()) <= width else piece:
            if lines[-1] and text_width((lines[-1] + part).rstrip()) > width:
                lines.append("")
            lines[-1] += part
    return [line.rstrip() for line in lines]
