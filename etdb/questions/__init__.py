"""The interface that every question goes through.

A question is a package whose `__init__.py` sets `QUESTION` to a `Question`, and which is listed in
`registry`. Its command, its sheets in the workbook, its tables in the report, its entry in the
browser and the hints after a load are all made from that declaration.

Every load and `etdb --help` import all declarations. So a declaration imports no library, and
names the code that does the work as "module:function".
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from etdb.questions.options import Option, choice_option, name_argument

#: The headings of `etdb --help`: see `etdb.cli.commands.HEADINGS`.
Task = Literal["start", "speed", "size", "correctness", "changes", "explore", "share", "manage"]


class Question(NamedTuple):
    #: The name of its command, and of its `Database` method.
    name: str
    #: The heading that lists it in `etdb --help`.
    task: Task
    #: The command's help: pass `__doc__`. The first line, of at most 60 characters, is its summary
    #: in `etdb --help` and in the browser.
    help: str
    #: Whole command lines, at least one, which end its help.
    examples: Sequence[str]
    #: The function that returns its DataFrame, as "etdb.queries.NAME.answer:FUNCTION". It is called
    #: as `(connection, name=..., by=..., ...)`, with every operand and option as a keyword.
    #: None if a model's name is not enough to ask it.
    answer: str | None
    #: The function that prints it, named likewise and called as `(output, frame, options)`, where
    #: `options` has the command's arguments and `db`. None prints the plain table.
    display: str | None = None
    #: The groupings, or choices of `--by`: what a row can stand for. The first is the default.
    by: tuple[str, ...] = ()
    #: The option that picks the grouping.
    by_keyword: str = "by"
    #: The command's arguments after DB; by default, an optional NAME. Others are written as
    #: `Option("reference", required=False)` or `Option("names", nargs=-1)`.
    operands: Sequence[Option] = (name_argument,)
    #: Its options; `options.py` has the common ones. The grouping, `--format` and `-o` are added.
    options: Sequence[Option] = ()
    #: A SELECT that gives a row if the model whose id is `:model` has the data to answer it.
    #: A load then suggests the command, and lists it in `LoadResult.answers`. It runs in every
    #: load, on SQLite and PostgreSQL, so keep it fast and portable.
    needs: str | None = None
    #: Whether that suggestion names the run that was loaded, and not only the model.
    suggests_run: bool = False
    #: The groupings that get a sheet in the workbook: True for all, False for none, or a tuple.
    #: Excel limits a sheet's title, `Name by grouping`, to 31 characters.
    in_workbook: bool | tuple[str, ...] = True
    #: The groupings that get a table in the report, in the same way.
    in_report: bool | tuple[str, ...] = True

    @property
    def summary(self) -> str:
        return self.help.partition("\n")[0]

    def parameters(self) -> list[Option]:
        """Return the operands and options, which are also those of its `Database` method."""
        by = [choice_option(f"--{self.by_keyword}", self.by, "What a row is")] if self.by else []
        return [*self.operands, *by, *self.options]

    def groupings(self, which: bool | tuple[str, ...] = True) -> tuple[str | None, ...]:
        """Expand `in_workbook` or `in_report`. None is the one table of a question without `by`."""
        return (self.by or (None,)) if which is True else which or ()
