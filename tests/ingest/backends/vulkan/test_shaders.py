"""Shaders of real recordings are tied to the nodes that the export made their calls from."""

import pytest

import etdb
from tests.ingest.backends.vulkan import recordings as r

CONVERSIONS = "(VulkanBackend conversions)"


def assert_all_are_right(db, case):
    origins, judged = r.origins(case), 0
    for place, rows in r.shaders(db):
        origin, kernel = origins.get(place), rows["kernel"].iloc[0]
        is_added = origin is None or not origin["node"]
        # A view that the backend puts around an activation inherits the activation's node.
        if is_added or ("view" in origin["call"] and "view" not in origin["node"]):
            assert set(rows["part_name"]) == {CONVERSIONS}, place
        elif "kv_cache_update" in kernel:
            assert set(rows["wrapped_op"]) == {"llama.update_cache.default"}
        else:
            # etdb gives a quantize node, which the export leaves without a module, its layer's.
            assert "quantize_per" in origin["call"] or set(rows["module"]) == {origin["module"]}
            # A rotation replaces its pattern's last view, and is tied to the arithmetic before it.
            assert "rotary" in kernel or origin["node"] in set(rows["node"]), place
            judged += 1
    assert judged >= 10


@pytest.mark.parametrize("case", r.CASES)
def test_each_shader_is_on_its_node_or_is_a_conversion(db, case):
    db.load(*r.files(case))
    assert_all_are_right(db, case)


def test_a_dump_alone_gives_operators_and_shapes(db):
    db.load(r.path("twins", "run.etdp"))
    rows = db.latency(by="operator")["operator"].tolist()
    assert "(conv_with_clamp #0 [1, 8, 8, 8] at 0)" in rows
    assert sum(row.startswith("(cat #") for row in rows) == 1  # It runs two shaders.
    origins = r.origins("twins")
    for place, shader in r.shaders(db):
        if place in origins and origins[place]["node"]:
            assert shader["stated_op"].tolist() == [origins[place]["call"]]
        else:  # A copy repeats the text of the call before it, even from the other delegate.
            assert shader["part_name"].tolist() == ["(delegate conversions)"]


def test_the_record_needs_no_program(db):
    db.load(*r.files("twins", "model.etrecord", "run.etdp"))
    assert_all_are_right(db, "twins")


def test_a_layer_has_its_source_line_and_its_shader_s_time(db):
    db.load(*r.files("twins"))
    layer = db.latency(by="operator").set_index("module").loc["left"]
    events = db.latency(by="event")
    shader = events[(events["instruction"] == 0) & events["name"].str.endswith(": 3}")]
    assert layer["p50_ms"] == pytest.approx(shader["p50_ms"].item())
    assert layer["source"].endswith("tiny.py:15")


@pytest.mark.parametrize("rename", [r.numbered, r.without_node_ids, r.without_operator])
@pytest.mark.parametrize("case", ["twins", pytest.param("llama", marks=pytest.mark.exhaustive)])
def test_older_styles_of_name_give_the_same_layers(db, case, rename):
    dump = r.renamed(case, rename)
    assert b"delegate_node_id" not in dump
    db.load(*r.files(case, "model.etrecord", "model.pte"), dump)
    assert_all_are_right(db, case)


def test_names_without_operators_ask_for_the_program(db, caplog):
    db.load(r.path("twins", "model.etrecord"), r.renamed("twins", r.numbered))
    assert "(VulkanBackend conv2d_pw_tiled_half)" in db.latency(by="op_type")["op_type"].tolist()
    assert "load the .pte" in caplog.text


def test_old_names_that_do_not_fit_the_blob_are_on_no_layer(db):
    def rename(name):
        return r.numbered(name).replace("avg_pool2d", "linear")

    db.load(*r.files("twins", "model.etrecord", "model.pte"), r.renamed("twins", rename))
    linked = {place[0] for place, rows in r.shaders(db) if rows["node"].notna().any()}
    assert linked == {0}


@pytest.mark.parametrize(("old", "new"), [("Half", "Float"), ("[1, 6]", "[1, 7]")])
def test_the_dump_of_another_build_is_refused(db, old, new):
    dump = r.renamed("twins", lambda name: name.replace(old, new))
    with pytest.raises(etdb.MismatchError, match="holds no such call"):
        db.load(r.path("twins", "model.pte"), dump)


def test_resizing_is_a_part_of_its_own(db):
    db.load(*r.files("llama"))
    parts = db.latency(by="operator").set_index("operator")["mean_ms"]
    events = db.latency(by="event").set_index("name")["mean_ms"]
    assert parts["(VulkanBackend resizing)"] == pytest.approx(events["ETVK_RESIZE"])
    assert parts.sum() == pytest.approx(db.latency(by="method")["mean_ms"].item())


def test_infinity_in_a_name_is_read(db):
    db.load(r.path("assorted", "run.etdp"))
    events = db.latency(by="event")
    assert events["kernel"][events["name"].str.contains(": -inf")].item().startswith("eq_scalar")


@pytest.mark.parametrize(
    "name",
    [
        '{"kernel_name": 3}',
        '{"kernel_name": "a", "operator": {"name": "b", "args": [{"sizes": "c"}]}}',
        '{"kernel_name": "a\\u001b[2J"}',
        '{"a": ' + "[" * 5000,
    ],
    ids=["number", "sizes", "escape", "deep"],
)
def test_a_name_that_cannot_be_read_is_its_own_kernel(db, name):
    blit = '{Blit_Float_to_Half, "dispatch_id": 1}'
    db.load(r.one_call(name, blit, "ETVK_EXECUTE"))
    kernels = db.sql("SELECT kernel FROM event WHERE kind = 'backend' ORDER BY id")["kernel"]
    assert kernels.tolist() == [name, "Blit_Float_to_Half", "ETVK_EXECUTE"]
