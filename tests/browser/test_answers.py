import etdb
from etdb.browser.answers import ResultTable, answer_choices
from etdb.questions.registry import questions
from tests.browser.driving import browsing, in_loop
from tests.support.phased import CHAT, load_chat
from tests.support.quantized import quantized


@in_loop
async def test_a_questions_table_opens_and_its_cells_lead_to_nodes(demo):
    async with browsing(demo, size=(80, 24)) as user:
        assert "a Ask" in user.screen and "q Quit" in user.screen
        await user.choose("a", "latency --by operator")
        frame = etdb.connect(demo).latency(by="operator")
        assert "demo@run: latency --by operator" in user.screen
        assert f"{len(frame)} rows" in user.screen
        row = frame.index[frame["operator"] == "aten_mean_dim"][0]
        user.app.screen.query_one(ResultTable).move_cursor(row=row, column=0)
        await user.press("enter")
        assert user.selected == "aten_mean_dim"


@in_loop
async def test_a_question_without_data_says_what_to_load(zoo):
    async with browsing(zoo, "program") as user:
        await user.choose("a", "latency")
        assert "has no timed run; load an ETDump" in user.screen
        await user.press("escape")
        assert user.app.screen is user.main


@in_loop
async def test_every_question_about_one_model_is_offered_and_opens(demo):
    offered = {choice.question.name: choice.command for choice in answer_choices()}
    assert questions().keys() - offered.keys() == {"diff", "check"}
    async with browsing(demo) as user:
        for name, command in offered.items():
            await user.choose("a", command)
            assert f"demo@run: {command}\n" in user.screen
            has_rows = user.app.screen.query_one(ResultTable).row_count > 0
            lacks_data = name in ("accuracy", "tests", "quantization", "llm", "counters", "compare")
            assert has_rows != lacks_data, user.screen
            await user.press("escape")


@in_loop
async def test_the_findings_are_a_list_with_their_fixes(demo):
    async with browsing(demo) as user:
        await user.choose("a", "findings")
        assert "forward takes a median of" in user.screen
        assert "1. [" in user.screen and "-> fix: " in user.screen


async def column(user, command, name):
    """Ask a question, and return one column of its table."""
    await user.choose("a", command)
    assert f": {command}\n" in user.screen
    table = user.app.screen.query_one(ResultTable)
    labels = [str(each.label) for each in table.ordered_columns]
    cells = list(map(str, table.get_column_at(labels.index(name))))
    await user.press("escape")
    return cells


@in_loop
async def test_an_llm_its_roofline_its_ram_and_its_builds_have_tables(db, db_path):
    load_chat(db).load(*CHAT[:2], model="unrun")
    async with browsing(db_path, "llama") as user:
        for command, frame, name in [
            ("llm --by phase", db.llm("llama"), "phase"),
            ("llm --by position", db.llm("llama", by="position"), "first_position"),
            ("roofline --by module", db.roofline("llama"), "module"),
            ("memory --by part", db.memory("llama", by="part"), "basis"),
            ("compare --by name", db.compare(), "standing"),
        ]:
            assert await column(user, command, name) == list(map(str, frame[name]))


@in_loop
async def test_quantization_shows_what_was_saved(db, db_path, tmp_path):
    files = quantized("int8", activation_outlier="block.conv1").write(tmp_path)
    db.load(files.quantized, model="q")
    steps = db.quantization(inputs=[files.inputs], target=0.05, save=True)
    async with browsing(db_path) as user:
        for by in ("quantizer", "module"):
            harm = await column(user, f"quantization --by {by}", "harm_pct")
            assert float(harm[0]) > 50
        assert len(await column(user, "quantization --by output", "relative_error")) == 1
        kept = await column(user, "quantization --target", "module")
        assert kept[1:] == steps.attrs["layers"]
