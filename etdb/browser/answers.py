"""The panes that show a table: the answer to a question, or the result of the user's SQL."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import pandas as pd
from rich.text import Text
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import DataTable, Footer, Static, TextArea

from etdb.browser.reading import in_thread
from etdb.browser.rows import DIM, ERROR, HEADING, WARNING, plain
from etdb.browser.sql_process import MAX_ROWS, SqlProcess, SqlReply
from etdb.errors import EtdbError
from etdb.findings.actions import actions_in, as_lines
from etdb.notes import collect_notes
from etdb.output.readable import Column, readable_columns
from etdb.output.wide_table import wide_table
from etdb.overview import Overview, can_ask
from etdb.queries.quantization.saved import ADVICE
from etdb.questions import Question
from etdb.questions.registry import questions
from etdb.results import Answer
from etdb.store import Store
from etdb.text.numbers import counted

_EXAMPLE = "select operator, p50_ms, module, source from operator_latency order by p50_ms desc"
#: The findings are read as a list, so their table has only what is short or leads to a node.
_FINDING_COLUMNS = ["kind", "stake", "share_pct", "module", "source", "finding"]
_MARGINS = 3  # The padding and the scroll bar.


class Choice(NamedTuple):
    question: Question
    by: str | None

    @property
    def command(self) -> str:
        if self.by == ADVICE:
            return f"{self.question.name} --target"
        return self.question.name + (f" --{self.question.by_keyword} {self.by}" if self.by else "")


def answer_choices() -> list[Choice]:
    """Return each grouping of each question that needs only a model's name."""
    return [
        Choice(question, by)
        for question in filter(can_ask, questions().values())
        for by in (*question.groupings(), *[ADVICE] * (question.name == "quantization"))
    ]


class ResultTable(DataTable[Text]):
    """A table of results. Choosing a cell closes the screen, and returns the cell's text."""

    def __init__(self) -> None:
        super().__init__(zebra_stripes=True)

    def fill(self, columns: Sequence[Column]) -> None:
        cells = []
        for column in columns:
            self.add_column(Text(column.name))
            cells.append(
                [Text(c, justify="right" if column.is_numeric else "left") for c in column.cells]
            )
        self.add_rows(zip(*cells, strict=True))

    def count_line(self, is_capped: bool, command: str) -> Text:
        capped = f"Only the first {MAX_ROWS} rows are shown; `{command}` gives them all."
        return plain(capped, WARNING) if is_capped else plain(counted(self.row_count, "row"), DIM)

    def on_data_table_cell_selected(self, event: DataTable.CellSelected) -> None:
        self.screen.dismiss(str(event.value))


class AnswerPane(ModalScreen[str]):
    AUTO_FOCUS = "ResultTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "app.focus_next", "Rows or notes"),
        Binding("escape,q", "dismiss", "Close"),
    ]

    def __init__(self, store: Store, name: str, choice: Choice) -> None:
        super().__init__()
        self._store, self._subject, self._choice = store, name, choice
        self._table, self._notes = ResultTable(), Static(plain("Reading…", WARNING))
        self._above = Static()  # The headline and the warnings, which the rows are read by.

    def compose(self) -> ComposeResult:
        title = Static(plain(f"{self._subject}: {self._choice.command}", HEADING))
        above = VerticalScroll(self._above, id="above")
        yield from (title, above, self._table, VerticalScroll(self._notes), Footer())

    @work
    async def on_mount(self) -> None:
        answer = await in_thread(self._ask)
        if answer.frame is None:
            self._notes.update(plain(str(answer.missing), ERROR))
            return
        frame = answer.frame
        is_review = self._choice.question.name == "findings"
        shown = frame[_FINDING_COLUMNS] if is_review else frame
        self._table.fill(readable_columns(wide_table(shown).head(MAX_ROWS)))
        lines = [self._table.count_line(len(frame) > MAX_ROWS, f"etdb {self._choice.command}")]
        lines += map(plain, frame.attrs.get("lines", ()))
        lines += map(plain, (frame.attrs.get("code") or "").splitlines())
        lines += [plain(f"note: {n}", DIM) for n in answer.notes if n not in answer.warnings]
        self._notes.update(Text("\n").join(lines))
        above = [plain(headline, "bold")] if (headline := frame.attrs.get("headline")) else []
        above += [plain(f"warning: {warning}", WARNING) for warning in answer.warnings]
        if is_review:
            self.add_class("review")
            above += _actions(frame, self.app.size.width - _MARGINS)
        self._above.update(Text("\n").join(above))
        self._above.display = bool(above)

    def _ask(self) -> Answer:
        try:
            with collect_notes(), self._store.reading() as connection:
                overview = Overview(connection, self._subject, None)
                return overview.answer(self._choice.question.name, self._choice.by)
        except EtdbError as error:
            return Answer(None, str(error))


def _actions(frame: pd.DataFrame, width: int) -> Iterator[Text]:
    for number, action in enumerate(actions_in(frame), 1):
        yield Text()
        said = list(as_lines(action._replace(fix=None), number, width))
        yield from map(plain, said)
        yield from (
            plain(fix, HEADING) for fix in list(as_lines(action, number, width))[len(said) :]
        )


class QueryEditor(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "screen.ask", "Run"),
        Binding("ctrl+j", "new_line", "New line"),
    ]

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter":  # Left to its binding, which runs after what was typed before.
            event.prevent_default()
        elif event.key == "ctrl+j":  # Its binding would run after what is typed next.
            event.stop()
            self.action_new_line()

    def action_new_line(self) -> None:
        self.insert("\n")


class SqlPane(ModalScreen[str]):
    """Run SQL, keeping the query and rows while closed. Choosing a cell returns its text."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "app.focus_next", "Query or rows"),
        Binding("escape", "leave", "Stop or close", priority=True),
    ]

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._process = SqlProcess(store)
        self._editor = QueryEditor(_EXAMPLE)
        self._status = Static(
            plain("It only reads. In the rows, enter goes to the node that a cell names.", DIM)
        )
        self._table = ResultTable()

    def compose(self) -> ComposeResult:
        self._editor.border_title = "SQL"
        yield from (self._editor, self._status, self._table, Footer())

    def on_mount(self) -> None:
        self.set_focus(self._editor)
        self._editor.select_all()

    async def on_unmount(self) -> None:
        await self._process.stop()

    def action_ask(self) -> None:
        self._ask(self._editor.text)

    def action_leave(self) -> None:
        if self.workers.cancel_group(self, "default"):
            self._status.update(plain("Stopped.", WARNING))
        else:
            self.dismiss()

    @work(exclusive=True)
    async def _ask(self, query: str) -> None:
        self._table.clear(columns=True)
        self._status.update(plain("Running… esc stops it.", WARNING))
        try:
            self._show(await self._process.ask(query))
        except EtdbError as error:
            self._status.update(plain(f"error: {error}", ERROR))

    def _show(self, reply: SqlReply) -> None:
        self._table.fill(reply.columns)
        self._status.update(self._table.count_line(reply.is_capped, "etdb sql"))
