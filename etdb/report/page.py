"""Put sections together as one HTML file, with its menu, styles and scripts."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from etdb import __version__
from etdb.errors import UsageError
from etdb.report.blocks import anchor, escaped, section_html
from etdb.report.parts import Section

_STATIC = Path(__file__).with_name("static")
#: These come first: the other scripts and styles build on them.
_BASES = ("theme.js", "elements.js", "report.css")


def page(name: str, baseline: str | None, sections: Sequence[Section]) -> Iterator[str]:
    """Yield the HTML file in chunks. Sections that have no data share one line at the end."""
    plotly, (theme, *scripts) = plotly_script(), _static("js")
    shown = [section.title for section in sections if not section.missing]
    against = f" <span>against {escaped(baseline)}</span>" if baseline else ""
    links = "".join(f'<a href="#{anchor(title)}">{escaped(title)}</a>' for title in shown)
    policy = _policy([plotly, theme, *scripts])
    yield (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escaped(name)}: etdb report</title>\n"
        f"<style>\n{''.join(_static('css'))}</style>\n<script>{theme}</script>\n"
        f"</head>\n<body>\n<header><h1>{escaped(name)}{against}</h1>"
        f"<p>Report by etdb {__version__}</p></header>\n"
        f'<nav aria-label="Sections"><div class="menu">{links}</div></nav>\n<main>\n'
        '<noscript><p class="missing">The charts and tables need JavaScript.</p></noscript>\n'
    )
    yield from (section_html(section, shown) for section in sections if not section.missing)
    if empty := [section for section in sections if section.missing]:
        titles = ", ".join(escaped(section.title) for section in empty)
        yield f'<details id="empty"><summary>Nothing to show for: {titles}</summary>\n'
        yield from (section_html(section, shown) for section in empty)
        yield "</details>\n"
    yield f'</main>\n<script type="text/plain" id="plotly-source">{plotly}</script>\n'
    yield from (f"<script>{script}</script>\n" for script in scripts)
    yield "</body>\n</html>\n"


def _policy(allowed: Iterable[str]) -> str:
    """Return a Content-Security-Policy that runs only these scripts, and fetches nothing."""
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()) for script in allowed)
    hashes = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    # Plotly styles its elements inline, and older versions decode a tiny image that they carry.
    return (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _static(extension: str) -> list[str]:
    """Read the scripts or the styles: first the bases, in their order, and then by path."""
    bases = [_STATIC / name for name in _BASES if name.endswith(f".{extension}")]
    others = sorted(set(_STATIC.rglob(f"*.{extension}")) - set(bases), key=Path.as_posix)
    return [path.read_text(encoding="utf-8") for path in (*bases, *others)]


def plotly_script() -> str:
    """Read plotly.js, with its licence banner, without importing plotly, which is slow."""
    spec = find_spec("plotly")
    for folder in (spec and spec.submodule_search_locations) or ():
        bundle = Path(folder, "package_data", "plotly.min.js")
        if bundle.is_file():
            return bundle.read_text(encoding="utf-8")
    raise UsageError("a report needs plotly.min.js, which is missing; run `pip install plotly`")
