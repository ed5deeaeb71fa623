"""The other ways to put a mistake at export right. The main ones are in findings/mistakes."""

import pytest
import torch

from tests.findings.fixes import mistake_models as models
from tests.findings.mistakes.found import load_method, mistake, mistakes
from tests.support.mistaken import export
from tests.support.mistaken_models import unbounded_photo


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("wrong", "words", "right"),
    [
        (models.DoubleInput, "`.float()` on the example input", models.Swish),
        (models.Widened, "Use `torch.float32`", models.NotWidened),
    ],
)
def test_float32_where_the_float64_starts(db, wrong, words, right):
    assert words in mistake(db, "float64", *export(wrong, "portable")).fix
    assert not mistakes(db, *export(right, "portable"))


@pytest.mark.exhaustive
def test_a_bound_on_a_dimension_without_a_name(db):
    assert "`Dim.DYNAMIC(max=N)`" in mistake(db, "dynamic_bound", *export(unbounded_photo)).fix
    right = export(models.bounded_photo)
    assert not mistakes(db, *right)
    assert load_method(right.program).execute([torch.ones(1, 1, 128, 128)])[0].shape == (1, 4)
