"""Complete the names of models, runs, methods and stages from the database."""

from contextlib import suppress
from functools import partial
from itertools import pairwise

import click
from click.shell_completion import BashComplete, CompletionItem, add_completion_class

from etdb.errors import EtdbError
from etdb.notes import collect_notes

#: The kind of name that each parameter takes. Click completes options, choices and paths.
_KINDS = dict.fromkeys(("name", "names", "base", "new", "reference", "baseline"), "name") | {
    "model": "model",
    "models": "model",
    "method": "method",
    "stage": "stage",
}


class _Bash(BashComplete):
    """Complete `MODEL@RUN`, which bash splits into three words without bash-completion."""

    _is_split = False

    def get_completion_args(self) -> tuple[list[str], str]:
        before, incomplete = super().get_completion_args()
        self._is_split = "@" in (incomplete, *before[-1:])
        words: list[str] = []
        for previous, word in pairwise(["", *before, incomplete]):
            words.append(words.pop() + word if words and "@" in (previous, word) else word)
        return words[:-1], words[-1]

    def format_completion(self, item: CompletionItem) -> str:
        if self._is_split and "@" in item.value:  # Bash then replaces only from the @ on.
            item = CompletionItem(item.value[item.value.index("@") :], item.type)
        return super().format_completion(item)


add_completion_class(_Bash)


def add_completion(command: click.Command) -> None:
    for parameter in command.params:
        if kind := _KINDS.get(parameter.name or ""):
            parameter.shell_complete = partial(_complete, kind)  # type: ignore[method-assign]


def _complete(kind: str, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
    from etdb.store import Store
    from etdb.store.names import stored_names

    # While an option awaits its value, click leaves the arguments before it unparsed.
    words = iter([*filter(None, map(ctx.params.get, ("db", "name"))), *ctx.args])
    db, name = next(words, None), next(words, None)
    found: list[str] = []
    if db:
        with suppress(EtdbError), collect_notes(), Store(db).reading(upgrade=False) as connection:
            found = stored_names(connection, kind, name)
    return [
        CompletionItem(each) for each in found if each.startswith(incomplete) and _is_plain(each)
    ]


def _is_plain(name: str) -> bool:
    """Return whether a name needs no quoting, since shells insert a completion as it is."""
    return all(char.isalnum() or char in "@_-+.=" for char in name)
