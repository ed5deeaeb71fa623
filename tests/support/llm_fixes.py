"""Reading the fixes of an LLM's findings, and recordings from before and after some of them.

`tests/data/llm_fixes/README.md` says how the recordings were made.
"""

import re
import tarfile
from functools import cache

from tests.support.cases import DATA


def findings_of(db, name, *files, **options):
    """Load the files as a model, and return the first finding of each kind."""
    db.load(*files, model=name, **options)
    return {row.kind: row for row in db.findings(name).iloc[::-1].itertuples()}


def code_in(finding):
    """Return what the finding's fix has in backticks."""
    return re.findall("`(.+?)`", finding.fix)


@cache
def recordings(exporter):
    """Every file's contents in an exporter's archive, by its path: `plain/model.pte`."""
    with tarfile.open(DATA / "llm_fixes" / f"{exporter}.tar.xz") as archive:
        return {each.name: archive.extractfile(each).read() for each in archive}
