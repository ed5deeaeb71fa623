"""Read the folding that `--fold` asks for, after checking that it applies."""

from collections.abc import Sequence

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import note
from etdb.store.folding import Folding, read_folding
from etdb.text.arguments import option


def require_foldable(by: str, foldable: Sequence[str]) -> None:
    if by not in foldable:
        choices = " or ".join(option("by", each) for each in foldable)
        raise UsageError(
            f"{option('fold', True)} merges the rows of repeated modules, and "
            f"{option('by', by)} has none; give {choices}"
        )


def asked_folding(connection: sa.Connection, model_id: int) -> Folding:
    """Return the model's folding, and say so if there is nothing to fold."""
    folding = read_folding(connection, model_id)
    if not folding:
        note("nothing is folded: the loaded files show no repeated blocks")
    return folding
