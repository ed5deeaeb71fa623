"""The other ways to put a mistake at export right. The main ones are in findings/mistakes."""

import pytest
import torch

from tests.findings.fixes import mistake_models as models
from tests.findings.mistakes.found import agrees_with_eager, load_method, mistake, mistakes
from tests.support.mistaken import export
from tests.support.mistaken_models import PermutedPicture, unbounded_photo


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


def test_passing_every_input_in_the_layout_of_the_example(db):
    """The program is as it was, so this puts the outputs right and leaves the finding."""
    made = export(PermutedPicture)
    assert "pass every input in it" in mistake(db, "input_layout", *made).fix
    image = torch.arange(192.0).reshape(1, 3, 8, 8) / 192
    assert not agrees_with_eager(made.program, PermutedPicture, (image,))
    image = image.to(memory_format=torch.channels_last)
    assert agrees_with_eager(made.program, PermutedPicture, (image,))
