"""Load a build beside those that are stored, under a name that displaces none of them."""

from collections.abc import Collection, Sequence
from itertools import count

import sqlalchemy as sa
from msgspec.structs import replace

from etdb.errors import ConflictError, MismatchError
from etdb.ingest.importers.base import Progress
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.load import Answerable, load
from etdb.ingest.records.program import Program
from etdb.notes import warn
from etdb.results import LoadResult
from etdb.store import Store
from etdb.store import schema as s


def load_beside(
    store: Store,
    inputs: Sequence[object],
    program: Program | None,
    options: LoadOptions,
    progress: Progress,
    answerable: Answerable,
    skipped: Collection[str] = (),
) -> LoadResult:
    """Load into the first of MODEL, MODEL-2 and so on that is free, or that the inputs fit.

    `program` is the one among the inputs, and the names in `skipped` are not tried.
    """
    numbered = (f"{options.model}-{n}" if n > 1 else str(options.model) for n in count(1))
    taken, own = _program_hashes(store), program and program.data.sha256
    refused = []
    for name in (name for name in numbered if name not in skipped):
        if taken.get(name) in (None, own):
            try:
                result = load(store, inputs, replace(options, model=name), progress, answerable)
                break
            except (ConflictError, MismatchError):
                # Read them again, as another process may have taken the name meanwhile.
                if name not in _program_hashes(store):  # So the inputs disagree with each other.
                    raise
        refused.append(name)
    if refused:
        warn(
            f"model {refused[0]!r} holds another build or test case, and is left as it was; "
            f"this one is stored as {name!r}"
        )
    return result


def _program_hashes(store: Store) -> dict[str, str | None]:
    """Return each model's name, with the hash of its program if it has one."""
    programs = s.model.outerjoin(s.program, s.program.c.model_id == s.model.c.id)
    query = sa.select(s.model.c.name, s.blob.c.sha256).select_from(programs.outerjoin(s.blob))
    with store.reading() as connection:
        return {row.name: row.sha256 for row in connection.execute(query)}
