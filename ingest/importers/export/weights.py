"""Read the pickled weights that are saved beside a graph in an ETRecord or a .pt2."""

from collections.abc import Iterable

from etdb import notes
from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.archive import Archive
from etdb.ingest.decoding.span import FormatError
from etdb.ingest.decoding.torch_pickle import read_weights
from etdb.ingest.records.graph import Export


def add_saved_weights(
    export: Export, archive: Archive, members: Iterable[str], allowance: Allowance
) -> dict[str, str]:
    """Add the weights in these members. Return the cause for each that was left out."""
    left_out: dict[str, str] = {}
    for name in members:
        # A bad checksum raises here, and rejects the file.
        if name not in archive or not (saved := archive.member(name)).size:
            continue
        try:
            tensors, others = read_weights(saved, allowance)
        except FormatError as error:
            tensors, others = {}, {name: str(error)}
        export.weights |= tensors
        left_out |= others
    return left_out


def warn_of_left_out(file: str, left_out: dict[str, str]) -> None:
    if left_out:
        name, cause = next(iter(left_out.items()))
        more = f" and {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
        notes.warn(
            f"{file}'s graphs are complete, but these weights were left out: {name!r} "
            f"({cause}){more}."
        )
