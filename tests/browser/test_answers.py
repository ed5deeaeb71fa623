import etdb
from etdb.browser.answers import ResultTable, answer_choices
from etdb.questions.registry import questions
from tests.browser.driving import browsing, in_loop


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
    assert questions().keys() - offered.keys() == {"compare", "diff", "check"}
    async with browsing(demo) as user:
        for name, command in offered.items():
            await user.choose("a", command)
            assert f"demo@run: {command}\n" in user.screen
            has_rows = user.app.screen.query_one(ResultTable).row_count > 0
            lacks_data = name in ("accuracy", "tests", "quantization", "llm", "counters")
            assert has_rows != lacks_data, user.screen
            await user.press("escape")


@in_loop
async def test_the_findings_are_a_list_with_their_fixes(demo):
    async with browsing(demo) as user:
        await user.choose("a", "findings")
        assert "forward takes a median of" in user.screen
        assert "1. [" in user.screen and "-> fix: " in user.screen
