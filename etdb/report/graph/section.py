"""The report's section that draws each method's graph."""

from etdb.diagram.build import diagrams
from etdb.errors import NoDataError
from etdb.overview import Overview
from etdb.report.colours import Palette
from etdb.report.graph.encoding import encode, packed
from etdb.report.parts import DrawnBlock, Section
from etdb.results import Answer

_TITLE = "Graph"
_GUIDE = (
    "Data flows downward. Open a module to see what is in it, and choose a box for its source "
    "line, shapes, time and findings."
)
_HEIGHT = 680


def graph(overview: Overview, findings: Answer, palette: Palette) -> Section:
    try:
        found = diagrams(overview, findings.frame)
    except NoDataError as error:
        return Section(_TITLE, _GUIDE, missing=str(error))
    methods = [{"name": each.name, "packed": packed(encode(each, palette))} for each in found]
    for each in found:
        each.discard()
    return Section(_TITLE, _GUIDE, [DrawnBlock("graph", {"methods": methods}, _HEIGHT)])
