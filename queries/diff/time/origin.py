"""Tell whether two runs differ in their device, their CPU or their number of threads."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from etdb.queries.diff.time.doubts import Doubt
from etdb.store.rows import Row
from etdb.store.tags import Tags

#: For each tag, how to say that it differs.
_CONDITIONS = {
    "threads": "the runs used different numbers of threads",
    "cpu": "the runs are from different CPUs",
}


class RunOrigin(NamedTuple):
    name: str
    run_id: int
    tags: dict[str, str]


def read_origin(connection: sa.Connection, name: str, run: Row) -> RunOrigin:
    return RunOrigin(name, run.id, Tags(connection).of(run.model_id, run.id))


def origin_warnings(base: RunOrigin, new: RunOrigin) -> Iterator[str]:
    if base.run_id == new.run_id:
        yield f"both sides are {base.name}; name each run as MODEL@RUN"
    if base.tags.get("device") != new.tags.get("device"):
        yield f"the runs differ in device tag: {_values('device', base, new)}"
    for tag, words in _CONDITIONS.items():
        if _differs(tag, base, new):
            yield f"{words}, which alone changes their times: {_values(tag, base, new)}"


def doubts_of_origin(base: RunOrigin, new: RunOrigin) -> Iterator[Doubt]:
    if base.run_id == new.run_id:
        yield Doubt("both sides are the same run", None)
    for tag, words in {"device": "the runs are from different devices", **_CONDITIONS}.items():
        if _differs(tag, base, new):
            yield Doubt(words, None)


def _differs(tag: str, base: RunOrigin, new: RunOrigin) -> bool:
    """Return whether both runs have the tag, with different values."""
    before, after = base.tags.get(tag), new.tags.get(tag)
    return bool(before and after and before != after)


def _values(tag: str, *runs: RunOrigin) -> str:
    return ", ".join(f"{run.name} has {run.tags.get(tag) or 'none'}" for run in runs)
