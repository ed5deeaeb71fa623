"""What the tests of a failure's fixes share."""

import re

import pytest
import torch

from tests.findings.fixes.failures.device.programs import export

ON_DEVICE = [getattr(pytest.mark, "g++"), pytest.mark.slow, pytest.mark.sqlite_only]
INDICES = torch.tensor([0, 3])
VALUES = torch.tensor([1.0, 2.5, 3.0, 4.5])
UP_TO_8 = "Dim('n', max=8)"


def applies(*keys):
    """Say which of the fixes' `TEMPLATES` a test applies."""

    def mark(test):
        test.applied = keys
        return test

    return mark


def quoted(fix, start=""):
    """Return the first piece of code in a fix that begins with `start`."""
    return next(code for code in re.findall("`(.+?)`", fix) if code.startswith(start))


def lookup(**options):
    return export("F.embedding(x, table)", "torch.tensor([0, 3])", **options)


def doubled(partitioner="XnnpackPartitioner()"):
    return export("x + x", "torch.ones(4)", partitioner=partitioner)


def delegated_sum():
    examples = ["torch.ones(4)"] * 2
    return export("x + y", *examples, dims=(UP_TO_8,) * 2, partitioner="XnnpackPartitioner()")
