"""Remarks that go with an answer: what was assumed, chosen, skipped or left unknown.

They travel on the `etdb` logger. The command line prints all of them on stderr. In Python,
warnings reach stderr unless logging is configured otherwise, and plain notes stay quiet.
"""

import logging

logger = logging.getLogger("etdb")


def note(message: str) -> None:
    """Say something that helps to read the answer."""
    logger.info("%s", message)


def warn(message: str) -> None:
    """Say something without which the answer could mislead."""
    logger.warning("%s", message)


def counted(number: int, noun: str) -> str:
    """`3 runs`, `1 run`."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
