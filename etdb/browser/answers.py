"""Show any question's table in the browser."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import DataTable, Footer, Static

from etdb.browser.reading import in_thread
from etdb.browser.rows import DIM, ERROR, HEADING, WARNING, plain
from etdb.browser.sql_process import MAX_ROWS
from etdb.errors import EtdbError
from etdb.notes import collect_notes
from etdb.output.readable import Column, readable_columns
from etdb.overview import Overview, can_ask
from etdb.questions import Question
from etdb.questions.registry import questions
from etdb.results import Answer
from etdb.store import Store
from etdb.text.numbers import counted


class Choice(NamedTuple):
    question: Question
    by: str | None

    @property
    def command(self) -> str:
        return self.question.name + (f" --{self.question.by_keyword} {self.by}" if self.by else "")


def answer_choices() -> list[Choice]:
    """Return each grouping of each question that needs only a model's name."""
    return [Choice(q, by) for q in questions().values() if can_ask(q) for by in q.groupings()]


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
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "app.focus_next", "Rows or notes"),
        Binding("escape,q", "dismiss", "Close"),
    ]

    def __init__(self, store: Store, name: str, choice: Choice) -> None:
        super().__init__()
        self._store, self._subject, self._choice = store, name, choice
        self._table, self._notes = ResultTable(), Static(plain("Reading…", WARNING))

    def compose(self) -> ComposeResult:
        title = Static(plain(f"{self._subject}: {self._choice.command}", HEADING))
        yield from (title, self._table, VerticalScroll(self._notes), Footer())

    @work
    async def on_mount(self) -> None:
        answer = await in_thread(self._ask)
        if answer.frame is None:
            self._notes.update(plain(str(answer.missing), ERROR))
            return
        frame = answer.frame
        self._table.fill(readable_columns(frame.dropna(axis="columns", how="all").head(MAX_ROWS)))
        lines = [self._table.count_line(len(frame) > MAX_ROWS, f"etdb {self._choice.command}")]
        verdict = [frame.attrs.get("headline"), *frame.attrs.get("lines", ())]
        lines += [plain(line) for line in verdict if line]
        lines += [plain(f"note: {note}", DIM) for note in answer.notes]
        self._notes.update(Text("\n").join(lines))

    def _ask(self) -> Answer:
        try:
            with collect_notes(), self._store.reading() as connection:
                overview = Overview(connection, self._subject, None)
                return overview.answer(self._choice.question.name, self._choice.by)
        except EtdbError as error:
            return Answer(None, str(error))
