"""Models that were exported in training mode, and those that only look so."""

import pytest

from tests.findings.mistakes.found import agrees_with_eager, mistake, mistakes
from tests.support import mistaken_models as models
from tests.support.mistaken import export, saved_graph


def test_eval_puts_dropout_right(db):
    wrong, right = export(models.dropout), export(models.dropout, change="eval")
    found = mistake(db, "training_mode", *wrong)
    assert (found.module, found.stake) == ("inner", "wrong_output")
    assert found.code == "x = self.inner(self.first(x))"
    assert found.fix == "Call `model.eval()` before `torch.export.export`."
    assert not mistakes(db, *right)
    assert not agrees_with_eager(wrong.program, models.dropout)
    assert agrees_with_eager(right.program, models.dropout)


def test_the_program_alone_shows_dropout(db):
    assert "ETRecord" in mistake(db, "training_mode", export(models.dropout).program).finding


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("model", "lowering", "what", "fix"),
    [
        (models.attention_dropout, "xnnpack", "Attention dropout", "dropout_p=p if self.training"),
        (models.functional_dropout, "xnnpack", "Dropout", "training=self.training"),
        (models.imported_dropout, "xnnpack", "Dropout", "training=self.training"),
        (models.drop_path, "xnnpack", "Stochastic depth", "eval()"),
        (models.dropout, "int8", "Dropout", "eval()"),
    ],
)
def test_each_form_is_named_with_its_own_fix(db, model, lowering, what, fix):
    found = mistake(db, "training_mode", *export(model, lowering))
    assert found.finding.startswith(f"{what} in inner is in training mode")
    assert fix in found.fix


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        (models.functional_dropout, models.dropout_by_mode),
        (models.attention_dropout, models.attention_dropout_by_mode),
    ],
)
def test_passing_the_mode_puts_a_function_right(db, wrong, right):
    assert not mistakes(db, *export(right))
    assert not agrees_with_eager(export(wrong).program, right)
    assert agrees_with_eager(export(right).program, right)


def test_the_mode_explains_every_dropout_on_the_cpu_and_no_other_fallback(db):
    db.load(*export(models.dropout_and_sum))
    found = db.findings().query("kind in ('fallback', 'other_fallback')")
    roots = {row.finding.split(".")[1]: row.explained_by for row in found.fillna("").itertuples()}
    assert roots == {"native_dropout": "training_mode", "cumsum": ""}


@pytest.mark.matrix
@pytest.mark.parametrize("is_decomposed", [False, True])
@pytest.mark.parametrize(
    ("model", "what"),
    [
        (models.batch_norm, "Batch norm"),
        (models.channel_dropout, "Dropout"),
        (models.alpha_dropout, "Dropout"),
        (models.stochastic_depth, "Stochastic depth"),
        (models.attention_dropout, "Attention dropout"),
    ],
)
def test_a_saved_graph_shows_the_forms_that_do_not_lower(db, model, what, is_decomposed):
    found = mistake(db, "training_mode", saved_graph(model, is_decomposed))
    assert found.finding.startswith(f"{what} in inner")


@pytest.mark.parametrize("model", [models.monte_carlo, models.sampler, models.unaffected_by_mode])
@pytest.mark.parametrize("is_decomposed", [False, True])
def test_sampling_on_purpose_and_layers_without_a_mode_are_no_mistake(db, model, is_decomposed):
    assert not mistakes(db, saved_graph(model, is_decomposed))


@pytest.mark.exhaustive
def test_a_batch_norm_that_quantization_folded_leaves_its_counter(db):
    found = mistake(db, "training_mode", *export(models.batch_norm, "int8"))
    assert (found.module, found.stake) == ("inner", "cost")
    assert not mistakes(db, *export(models.batch_norm, "int8", change="eval"))


def test_a_program_that_trains_is_no_mistake(db):
    made = export(models.WithLoss, "portable", change="train")
    assert not mistakes(db, *made)
    assert not mistakes(db, made.program)
    assert "aten::native_dropout.out" in set(db.sql("select kernel from instruction").kernel)
