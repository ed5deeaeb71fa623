"""Declare a command's arguments and options without importing click, and the common ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import click


class Option:
    """The arguments of `click.option`, or of `click.argument` if the name has no dashes.

    It decorates a function as those do, but imports click only then: a load in Python reads every
    question's declaration. `choices=` and `is_path=` stand in for click's `Choice` and `Path`.
    End the help of a `multiple=True` option with "Repeatable."
    """

    def __init__(
        self, *names: str, choices: Sequence[str] = (), is_path: bool = False, **settings: Any
    ) -> None:
        self._names, self._settings = names, settings
        self._choices, self._is_path = choices, is_path
        #: The keyword of the `Database` method that gets its value.
        self.keyword = names[-1].lstrip("-").replace("-", "_")
        #: That keyword's default.
        self.default = settings.get("default")
        if settings.get("is_flag"):
            self.default = False
        elif settings.get("multiple") and "callback" not in settings:
            self.default = ()

    def __call__(self, callback: Callable[..., None]) -> Callable[..., None]:
        import click

        settings = dict(self._settings)
        if self._choices:
            settings["type"] = click.Choice(self._choices)
        elif self._is_path:
            settings["type"] = click.Path(readable=False)
        declare = click.option if self._names[0].startswith("-") else click.argument
        return declare(*self._names, **settings)(callback)


def choice_option(flag: str, choices: Sequence[str], help: str, metavar: str = "WHAT") -> Option:
    """Make an option that defaults to its first choice, and lists the choices in its help."""
    listed = ", ".join([f"{choices[0]} (the default)", *choices[1:]])
    help = f"{help}: {listed}."
    return Option(flag, choices=choices, default=choices[0], metavar=metavar, help=help)


def warmup_option(default: int) -> Option:
    help = f"Skip each method's first N iterations; {default} by default."
    return Option("--warmup", type=int, default=default, metavar="N", help=help)


def pairs_option(*names: str, help: str) -> Option:
    """Make a repeatable `K=V` option, which reaches the command as a dict."""
    return Option(*names, metavar="K=V", multiple=True, callback=parse_pairs, help=help)


def parse_pairs(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    import click

    found: dict[str, str] = {}
    form = param.metavar if isinstance(param, click.Option) else "K=V"
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"{text!r} is not of the form {form}")
        if found.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given two values")
    return found


def _refuse_memory(ctx: click.Context, param: click.Parameter, db: str) -> str:
    import click

    if db == ":memory:":
        raise click.BadParameter("a database in memory would end with the command; give a path")
    return db


db_argument = Option("db", is_path=True, callback=_refuse_memory)
name_argument = Option("name", required=False)
method_option = Option("--method", metavar="METHOD", help="Only this method; by default, all.")
stage_option = Option(
    "--stage",
    metavar="STAGE",
    help="The export stage whose graph to use; by default, the one that timings refer to.",
)
baseline_option = Option(
    "--baseline", metavar="NAME", help="A run or model to compare times and values with."
)
rtol_option = Option(
    "--rtol", type=float, metavar="X", help="Relative tolerance; the default depends on the dtype."
)
atol_option = Option(
    "--atol", type=float, metavar="X", help="Absolute tolerance; the default depends on the dtype."
)
iterations_option = Option(
    "--iterations",
    metavar="WHICH",
    help="Only these iterations of each method, counted from 0: 5, 3-10, 3- or 0,2,4; "
    "or 0-18:2 for every second one.",
)
depth_option = Option(
    "--depth", type=int, metavar="N", help="With --by module, merge modules below this depth."
)
phase_option = Option(
    "--phase",
    metavar="PHASE",
    help="Only this phase of an LLM's run: prefill or decode. By default each has its own rows.",
)
fold_option = Option(
    "--fold", is_flag=True, help="Merge repeated blocks into one row, such as layers.*.mlp."
)
where_option = pairs_option("--where", help="Only what has this tag. Repeatable: all must match.")
