"""Point each finding at a line of the user's own source.

The table `source` holds the innermost line of the model, which may be in a package such as
transformers. A finding gives the user's line that leads there, and the package's line beside it.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import sqlalchemy as sa

from etdb.findings.finding import Finding
from etdb.ingest.decoding.stack_trace import Frame, is_users, model_frames
from etdb.overview import Overview
from etdb.queries.choice import among
from etdb.store import schema as s
from etdb.store.labels import module_label
from etdb.timing.events import source_line


class _Use(NamedTuple):
    """A module's operators that have one stack trace."""

    module: str
    source: str | None
    code: str | None
    #: The model's frames, outermost first.
    frames: Sequence[Frame]


class SourceLines:
    def __init__(self, overview: Overview) -> None:
        self._overview = overview

    def fill_in(self, finding: Finding) -> Finding:
        """Give the finding its source line, from the line or else the module that it names."""
        if finding.source is None and finding.module is None:
            return finding
        members = set(self._overview.folding.members(finding.module)) if finding.module else set()
        uses = [use for use in self._uses if use.module in members]
        if finding.source is not None:
            on_line = [use for use in self._uses if use.source == finding.source]
            uses = [use for use in on_line if use.module in members] or on_line
        if not uses:
            return finding
        lines = {(use.source, use.code) for use in uses}
        if len(lines) == 1:
            [(source, code)] = lines
            frames = Counter(use.frames for use in uses).most_common(1)[0][0]
        # Any one of several lines could be innocent, so take the call that leads to them all.
        elif frames := _in_common([use.frames for use in uses]):
            source, code = _where(frames[-1])
        else:
            return finding
        finding = finding._replace(source=source, code=finding.code or code)
        own = [frame for frame in frames if is_users(frame.file)]
        if not own or own[-1] == frames[-1]:
            return finding
        library = {"library_source": finding.source, "library_code": finding.code}
        source, code = _where(own[-1])
        return finding._replace(source=source, code=code, **library)  # type: ignore[arg-type]

    @cached_property
    def _uses(self) -> list[_Use]:
        connection, o = self._overview.connection, s.operator.c
        query = sa.select(o.module, o.source_id).select_from(
            s.operator.join(s.stage).join(s.method)
        )
        query = query.where(s.method.c.model_id == self._overview.model_id, s.stage.c.is_linked)
        pairs = connection.execute(query.distinct().order_by(o.source_id, o.module)).all()
        ids = {source_id for _, source_id in pairs if source_id is not None}
        rows = sa.select(s.source).where(among(s.source.c.id, ids), s.source.c.file.is_not(None))
        known = {
            row.id: (
                source_line(row.file, row.line),
                row.code or None,
                model_frames(row.stack_trace),
            )
            for row in connection.execute(rows)
        }
        return [_Use(module_label(module), *known[id_]) for module, id_ in pairs if id_ in known]


def _in_common(stacks: Sequence[Sequence[Frame]]) -> list[Frame]:
    """Return the frames that all the stacks begin with."""
    common = []
    for first, *others in zip(*stacks, strict=False):
        if any(frame != first for frame in others):
            break
        common.append(first)
    return common


def _where(frame: Frame) -> tuple[str | None, str | None]:
    return source_line(frame.file, frame.line), frame.code or None
