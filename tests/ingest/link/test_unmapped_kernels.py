"""Kernels that have no debug handle are linked to the right operator."""

import json

import pytest

from tests.support import mutating
from tests.support.hugging_face import hugging_face
from tests.support.llm import LAYERS, PROMPT_TOKENS, VARIANTS, llm

_KERNELS = """
SELECT instruction.id, instruction.position, kernel, operator.wrapped_op, source.code,
    coalesce(operator.module, copied.module) AS module, copied.op AS copied_op
FROM instruction
LEFT JOIN instruction_operator AS link ON link.instruction_id = instruction.id
LEFT JOIN operator ON operator.id = link.operator_id
LEFT JOIN source ON source.id = operator.source_id
LEFT JOIN operator AS copied ON copied.id = write_back_of_id
WHERE instruction.kind = 'kernel' ORDER BY instruction.position
"""
_TENSORS = """
SELECT instruction_id, program_tensor.id, shape, is_written FROM instruction_tensor
JOIN program_tensor ON program_tensor.id = program_tensor_id ORDER BY instruction_tensor.position
"""


def kernels_of(db):
    """Each kernel with its operator, and the ids and shapes of the tensors that it reads."""
    tensors = db.sql(_TENSORS)
    reads = tensors[~tensors.is_written.astype(bool)].groupby("instruction_id")
    rows = db.sql(_KERNELS)
    rows["reads"] = rows.id.map(reads.id.agg(list))
    rows["shapes"] = rows.id.map(reads["shape"].agg(lambda own: list(map(json.loads, own))))
    return rows


def assert_each_is_in_its_block(db):
    rows = kernels_of(db)
    own = rows[rows.kernel.str.startswith("mine::")]
    assert len(own) == 3 * len(mutating.ROWS)
    for row in own.itertuples():
        name = row.kernel.removeprefix("mine::").removesuffix(".out")
        assert row.wrapped_op == f"mine.{name}.default"
        assert f"torch.ops.mine.{name}(" in row.code
    assert list(own.module[own.kernel == "mine::sharpen.out"]) == list(mutating.ROWS)
    on_buffers = rows[rows.kernel.isin(["mine::push.out", "mine::track.out", "aten::copy_"])]
    assert len(on_buffers) == 3 * len(mutating.ROWS)
    for row in on_buffers.itertuples():
        assert [mutating.ROWS[row.module], 4] in row.shapes
    assert set(rows.copied_op.dropna()) == {"aten.add.Tensor"}


@pytest.mark.parametrize("version", [2, 1])
def test_a_user_s_mutating_operators_get_their_kernel_module_and_line(db, version):
    db.load(*mutating.saved(version))
    assert_each_is_in_its_block(db)
    wrappers = db.sql("select distinct op from operator where wrapped_op is not null")
    assert list(wrappers.op) == ["higher_order.auto_functionalized" + "_v2" * (version == 2)]
    assert db.sql("select note from stage").note.isna().all()


def test_a_cache_s_update_is_in_the_layer_whose_attention_reads_that_cache(db):
    model = llm("static")  # Here both updates of a layer follow one delegate, the value's first.
    db.load(model.record, model.program)
    rows = kernels_of(db)
    updates = rows[rows.kernel == "llama::update_cache.out"]
    attentions = rows[rows.kernel == "llama::custom_sdpa.out"]
    assert (len(updates), len(attentions)) == (2 * LAYERS, LAYERS)
    for attention in attentions.itertuples():
        key_cache, value_cache = sorted(attention.reads)[:2]
        for cache, name in ((key_cache, "k_cache"), (value_cache, "v_cache")):
            [update] = [row for row in updates.itertuples() if cache in row.reads]
            assert f"{update.module}.SDPA" == attention.module
            assert name in update.code


@pytest.mark.slow
def test_live_objects_give_the_same_links(db):
    edge = mutating.lower()
    db.load(edge, model="m")
    db.load(edge.to_executorch(), model="m")
    assert list(db.sql("select name from stage where is_linked").name) == ["lowered"]
    assert_each_is_in_its_block(db)


def load(db, variant):
    if variant == "hugging_face":
        model = hugging_face()
        db.load(model.record, model.program, model.dump, prompt_tokens=5)
    else:
        model = llm(variant)
        dump = model.record_chat().dump
        db.load(model.record, model.program, dump, prompt_tokens=PROMPT_TOKENS)


@pytest.mark.matrix
@pytest.mark.parametrize("variant", ["plain_attention", "hugging_face", *sorted(VARIANTS)[:2]])
def test_all_of_an_llm_s_time_is_on_a_layer(db, variant):
    load(db, variant)
    assert kernels_of(db).module.notna().all()
    modules = db.latency(by="module", phase="decode").module
    assert set(modules[modules.str.match(r"\(|G\[")]) == {
        *("(top level)", "(runtime overhead)", "(XnnpackBackend unattributed)")
    }
    # What is left in a delegate is the cost of the call, and no event of XNNPACK's.
    assert db.sql("select 1 from event where kind = 'backend' and part_name is not null").empty
    assert db.delegation(by="operator").delegated.notna().all()


@pytest.mark.parametrize("variant", ["plain_attention", "hugging_face"])
def test_each_view_s_kernel_has_its_shape_and_each_delegate_its_own_views(db, variant):
    load(db, variant)
    views = db.sql(
        "select program_tensor.shape as bounds, value.shape from instruction "
        "join instruction_operator as link on link.instruction_id = instruction.id "
        "join value on value.operator_id = link.operator_id "
        "join instruction_tensor as used on used.instruction_id = instruction.id and is_written "
        "join program_tensor on program_tensor.id = program_tensor_id "
        "where kernel = 'executorch_prim::et_view.default'"
    )
    assert len(views) >= 9 * LAYERS
    for bounds, shape in zip(*(views[name].map(json.loads) for name in views), strict=True):
        assert bounds == [15 if isinstance(size, str) else size for size in shape]
    placed = db.delegation(by="operator").query("delegated").op_type.value_counts()
    compiled = db.delegation(by="backend_op").groupby("op")["count"].sum()
    reshapes = placed.filter(regex="view_copy|squeeze_copy").sum()
    assert reshapes == compiled["StaticReshape"]
    assert "scalar_tensor" not in placed


def test_a_write_back_is_in_the_layer_that_computed_what_it_copies(db):
    load(db, "plain_attention")
    rows = kernels_of(db)
    copies = rows[rows.kernel == "aten::copy_"]
    assert len(copies) == 2 * LAYERS
    for copy in copies.itertuples():
        updates = rows[rows.kernel == "aten::index_put.out"].itertuples()
        [update] = [row for row in updates if row.reads[0] == copy.reads[0]]
        assert copy.module == update.module


def test_without_the_program_a_dump_s_kernels_get_the_same_operators(db):
    model = llm()
    dump = model.record_chat().dump
    db.load(model.record, dump, model="record")
    db.load(model.record, model.program, dump, model="both")
    # One iteration, not a phase: without the program, the phases depend on the recorded times.
    record, both = (
        db.latency(name, by="instruction", iterations=1).set_index("instruction").sort_index()
        for name in ("record", "both")
    )
    updates = both.index[both.name == "llama::update_cache.out"]
    assert list(record.module[updates]) == [f"layers.{n // 2}.attention" for n in range(2 * LAYERS)]
    named = record.module.dropna()
    assert named.to_dict() == both.module[named.index].to_dict()


def test_in_a_dump_alone_a_custom_kernel_keeps_its_bare_name(db):
    db.load(llm().record_chat().dump, model="m")
    names = set(db.latency().op_type)
    assert {"llama::custom_sdpa.out", "llama::update_cache.out"} <= names
    own = db.sql("select kind, parent_id from event where name like 'llama::%'")
    assert set(own.kind) == {"kernel"}
    assert own.parent_id.notna().all()
