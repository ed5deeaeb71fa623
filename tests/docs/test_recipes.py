"""Each SQL recipe, on the sample that `etdb demo` loads, in a database that holds more."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import etdb
from tests.docs.pages import ROOT, SAMPLE, code_blocks, sections, split_at_headings
from tests.support.cases import files
from tests.support.phased import load_chat

SECTION = sections(ROOT / "docs" / "sql.md")["Recipes"]
RECIPES = {
    title: code_blocks(text, "sql")[0]
    for title, text in split_at_headings(SECTION, level=3).items()
    if title
}
CHECKS = {}


def checks(title):
    return lambda check: CHECKS.setdefault(title, check)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipes") / "demo.etdb"
    with etdb.connect(path) as db:
        db.load(SAMPLE, model="demo", tags={"commit": "1a2b3c"})
        db.load(files("cnn_xnnpack"), model="other")
        load_chat(db)
    return path


@pytest.mark.postgresql
def test_every_recipe_gives_the_same_on_a_server(path, server_url):
    there, here = etdb.connect(server_url), etdb.connect(path)
    there.merge(path)
    for query in RECIPES.values():
        pd.testing.assert_frame_equal(there.sql(query), here.sql(query))


@pytest.mark.parametrize("title", sorted(RECIPES))
def test_a_recipe(path, title):
    with closing(sqlite3.connect(path)) as bare, etdb.connect(path) as db:
        found = db.sql(RECIPES[title])
        cells = found.astype(object).where(found.notna(), None)
        assert bare.execute(RECIPES[title]).fetchall() == list(cells.itertuples(False, None))
        CHECKS[title](found, db)


@checks("The slowest CPU operators")
def _(found, db):
    latency = db.latency("demo", by="module").set_index("module")
    assert list(found.module) == ["backbone.refine.norm"]
    assert found.p50_ms[0] == latency.p50_ms["backbone.refine.norm"]


@checks("What was not delegated")
def _(found, db):
    assert found.non_delegated.sum() == db.delegation_info("demo").num_non_delegated_nodes == 4


@checks("What each fallback costs")
def _(found, db):
    assert list(found.op) == ["aten.native_group_norm.default"]
    assert list(found.p50_ms) == list(db.fallbacks("demo").p50_ms)


@checks("The largest modules")
def _(found, db):
    assert list(found.bytes) == list(db.size("demo", by="module").bytes.nlargest(5))


@checks("Tensors that cross between a delegate and the CPU")
def _(found, db):
    assert list(zip(found.producer, found.reader, strict=True)) == [
        ("aten_relu_default_1", "aten_native_group_norm_default"),
        ("aten_native_group_norm_default", "aten_convolution_default_2"),
    ]


@checks("The weights that a module reads")
def _(found, db):
    assert list(found.qualified_name) == ["stem.conv.bias", "stem.conv.weight"]


@checks("What a backend timed inside its delegates")
def _(found, db):
    events = db.latency("demo", by="event").set_index(["instruction", "name"])
    assert found.event[0].startswith("Convolution")
    for row in found.itertuples():
        assert row.mean_ms == pytest.approx(events.mean_ms[row.instruction, row.event])


@checks("The slowest iterations")
def _(found, db):
    iterations = db.latency("demo", by="iteration")
    assert list(found.duration_ms) == pytest.approx(list(iterations.mean_ms[:5]))


@checks("What the first iteration costs extra")
def _(found, db):
    latency = db.latency("demo", by="module").set_index("module")
    extra = dict(zip(found.module, found.extra_ms, strict=True))
    assert extra == pytest.approx((latency.coldstart_ms - latency.p50_ms).to_dict())


@checks("Where each phase of an LLM spends its time")
def _(found, db):
    folded = db.latency("llama", by="module", fold=True).query("share_pct > 5")
    wanted = folded.set_index(["phase", "module"]).mean_ms.to_dict()
    assert set(found.phase) == {"decode", "prefill"}
    assert found.set_index(["phase", "module"]).mean_ms.to_dict() == pytest.approx(wanted)


@checks("Every run's median, by commit")
def _(found, db):
    found = found[found.model != "llama"]
    assert list(found.commit_hash.fillna("none")) == ["1a2b3c", "none"]
    medians = [db.latency(model, by="method").p50_ms[0] for model in ("demo", "other")]
    assert list(found.p50_ms) == medians
