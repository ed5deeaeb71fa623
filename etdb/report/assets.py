"""The scripts and style that a report carries, and the policy that allows nothing else."""

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from etdb.errors import UsageError

_OWN_SCRIPTS = ("elements.js", "tables.js", "charts.js")


def style() -> str:
    return _static("report.css")


def scripts() -> list[str]:
    return [_plotly(), *map(_static, _OWN_SCRIPTS)]


def policy(allowed: Iterable[str]) -> str:
    """Return a Content-Security-Policy that runs only these scripts, and fetches nothing."""
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()) for script in allowed)
    hashes = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    # Plotly styles its elements inline, and older versions decode a tiny image that they carry.
    return (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _static(name: str) -> str:
    return (files("etdb.report") / "static" / name).read_text(encoding="utf-8")


def _plotly() -> str:
    """Read plotly.js, with its licence banner, without importing plotly, which is slow."""
    spec = find_spec("plotly")
    for folder in (spec and spec.submodule_search_locations) or ():
        bundle = Path(folder, "package_data", "plotly.min.js")
        if bundle.is_file():
            return bundle.read_text(encoding="utf-8")
    raise UsageError("a report needs plotly.min.js, which is missing; run `pip install plotly`")
