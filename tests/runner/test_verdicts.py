"""What a verdict on an output says beside passed or failed."""

import numpy as np
import pytest

from etdb.ingest.decoding.span import Span, Tensor
from etdb.runner.cases import Case
from etdb.runner.verdicts import judge


def tensor(numbers):
    return Tensor(
        "float32", (len(numbers),), Span(np.float32(numbers).tobytes(), 0, 4 * len(numbers))
    )


@pytest.mark.parametrize(
    ("got", "wanted", "verdict", "note"),
    [
        ([1, 2], [1, 2], "passed", None),
        ([np.nan, 2], [np.nan, 2], "passed", "it holds 1 NaN, as the expected output does"),
        ([np.nan, 2], None, "not checked", "it holds 1 NaN, and no output is expected"),
        ([1e-4, 100], [0, 100], "failed", "the errors are small beside the largest element"),
        ([1, 100], [0, 100], "failed", None),
        ([np.nan, 100], [0, 100], "failed", None),
    ],
)
def test_a_verdict_that_could_mislead_has_a_note(got, wanted, verdict, note):
    case = Case("forward", "bundle", 0, [], expected=[tensor(wanted)] if wanted else [])
    [check] = judge(case, [tensor(got)], None, None)
    assert check.verdict == verdict
    assert check.note.startswith(note) if note else check.note is None
