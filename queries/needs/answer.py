"""List what a program needs: by kernel and backend, by library, by .ptd file, or by input."""

import pandas as pd
import sqlalchemy as sa

from etdb.options import require_choice
from etdb.output.cells import rows_of
from etdb.queries.needs import QUESTION
from etdb.queries.needs.headline import headline, release_of
from etdb.queries.needs.inputs import inputs_and_outputs
from etdb.queries.needs.requirements import (
    libraries_of,
    methods_that_ran,
    read_needs,
    read_weight_files,
)
from etdb.store import names
from etdb.store.sharing import shared
from etdb.values.frames import frame

_BY_KERNEL = {
    "method": str,
    "kind": str,
    "name": str,
    "library": str,
    "availability": str,
    "calls": int,
    "dtypes": str,
    "layouts": str,
    "module": str,
    "source": str,
    "kernel_keys": str,
}
_BY_LIBRARY = {"library": str, "build_option": str, "kernels": int, "backends": str}
_BY_FILE = {"file": str, "is_loaded": bool, "weights": int, "first_weight": str, "bytes": int}


def needs(connection: sa.Connection, name: str | None, by: str, method: str | None) -> pd.DataFrame:
    require_choice("by", by, QUESTION.by)
    model, _ = names.find(connection, name)
    needed = read_needs(connection, model, method)
    files = shared(read_weight_files, connection, model, method)
    inputs = inputs_and_outputs(connection, model, method)
    if by == "kernel":
        table = frame(([getattr(row, c) for c in _BY_KERNEL] for row in needed), _BY_KERNEL)
        table.attrs["inputs"] = rows_of(inputs)
    elif by == "library":
        table = frame(libraries_of(needed, files), _BY_LIBRARY)
    elif by == "file":
        table = frame(files, _BY_FILE)
    else:
        table = inputs
    has_run = methods_that_ran(connection, model)
    table.attrs["lines"] = headline(needed, files, rows_of(inputs), has_run)
    table.attrs["release"] = release_of(needed)
    return table
