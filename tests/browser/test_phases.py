"""The browser shows one phase of an LLM's run at a time."""

import etdb
from tests.browser.driving import browsing, in_loop
from tests.support.phased import load_chat


@in_loop
async def test_it_opens_at_decode_and_keeps_its_place_in_another_phase(tmp_path):
    db = load_chat(etdb.connect(tmp_path / "a.etdb"))
    medians = dict(db.latency(by="method")[["phase", "p50_ms"]].values)
    async with browsing(tmp_path / "a.etdb") as user:
        assert "P phase decode" in user.screen
        assert "of decode median of 12 decode calls" in user.screen
        assert user.main.reading.outline.times.method.p50_ms == medians["decode"]
        selected = user.selected
        await user.choose("P", "prefill")
        assert "of prefill one prefill call" in user.screen
        assert user.main.reading.outline.times.method.p50_ms == medians["prefill"]
        assert user.selected == selected
        await user.choose("g", "quantized")
        assert user.viewpoint.phase == "prefill"
