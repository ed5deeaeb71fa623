"""The path of a report, which a notebook shows as the report itself."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

_FRAME_STYLE = "width:100%;height:720px;border:1px solid #8885;border-radius:6px;resize:vertical"

# Before Python 3.12, only the platform's own kind of path can be subclassed.
if TYPE_CHECKING:
    _PlatformPath = Path
else:
    _PlatformPath = type(Path())


class _ReportPath(_PlatformPath):
    #: The file's absolute path. A path that is derived from this one, such as its parent, has none.
    report: Path | None = None

    def __repr__(self) -> str:
        return repr(Path(os.fspath(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Path, (os.fspath(self),)

    def _repr_html_(self) -> str | None:
        """Embed the file, since a notebook's browser may not be on the kernel's machine."""
        if self.report is None or not self.report.is_file():
            return None
        page = self.report.read_text(encoding="utf-8")
        page = page.replace("&", "&amp;").replace('"', "&quot;")
        # The sandbox keeps the report's scripts, styles and ids apart from the notebook's.
        return (
            '<iframe title="etdb report" sandbox="allow-scripts" allow="fullscreen" '
            f'style="box-sizing:border-box;{_FRAME_STYLE}" srcdoc="{page}"></iframe>'
        )


def shown_in_notebook(path: Path) -> Path:
    """Return an equal path that a notebook shows as the report in it."""
    shown = _ReportPath(path)
    shown.report = path.absolute()
    return shown
