"""Build the sections of the details pane for one element."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from etdb.browser.history import Visit
from etdb.browser.rows import CODE, DIM, WARNING, amount, contents, plain
from etdb.queries.graph.stage_index import Element
from etdb.queries.outline.elements import CPU, NO_GRAPH, Outline, SourceCode
from etdb.store.rows import Row
from etdb.text.numbers import Below, counted, percent

_MAX_SOURCES, _MAX_LAYERS, _MAX_TYPES = 3, 10, 3
_MAX_CHARACTERS = 400  # A call may take thousands of arguments.
_LONG_PATH = re.compile(r"^.+(?=([/\\][^/\\]+){3}$)")  # All but its last three parts.


class DetailLink(NamedTuple):
    text: Text
    target: Element | Visit


class Timed(NamedTuple):
    """A row of the run's statistics, other than an element's whole time."""

    row: Row
    target: Element | None = None


#: Text is wrapped. Each of the others takes one line, and may be followed.
Entry = Text | Element | DetailLink | Timed


class DetailSection(NamedTuple):
    title: str
    entries: Sequence[Entry]
    subtitle: str = ""


def sections(outline: Outline, element: Element) -> list[DetailSection]:
    """Return the non-empty sections. Elements come last, as there may be tens of thousands."""
    times = outline.times
    is_type = (element.kind, element.key) in outline.types
    is_root = element is outline.root
    type_ = outline.type_of(element)
    layers = [Timed(row, layer) for layer, row in times.own.items()] if is_root else []
    is_own = element.kind == "operator" or element in outline.sources or not outline.sources
    whose = "" if is_own else "of its operators" + (", slowest first" if times.total else "")
    found = [
        DetailSection("", list(_facts(outline, element))),
        DetailSection("Source", [] if is_type else list(_sources(outline, element)), whose),
        DetailSection("Time", list((_type_time if is_type else _time)(outline, element))),
        DetailSection("Slowest layers", layers[:_MAX_LAYERS], "by their own time"),
        DetailSection(
            "Outside any operator", [Timed(row) for row in times.unowned] if is_root else []
        ),
        DetailSection("Parent", [element.parent] if element.parent else []),
        _counted("Inputs", list(element.inputs)),
        _counted("Outputs", list(element.consumers)),
        DetailSection("Type", [type_, *_calls(outline, type_)] if type_ else []),
        DetailSection("Arguments", list(_arguments(outline, element))),
        DetailSection("Made from", list(_origins(outline, element))),
        _counted(
            "Elements", times.slowest_first(element.elements) if is_type else element.elements
        ),
    ]
    return [section for section in found if section.entries]


def _counted(title: str, elements: Sequence[Element]) -> DetailSection:
    return DetailSection(title, elements, f"{len(elements):,}")


def _fact(name: str, value: str) -> Text:
    return plain(f"{name} ", DIM) + plain(value)


def _facts(outline: Outline, element: Element) -> Iterator[Text]:
    what = element.op or contents(element)
    title = plain(element.key or element.kind, "bold") + plain(f"  {element.kind} {what}", DIM)
    if element is outline.slowest:
        has_modules = any(inner.kind == "module" for inner in element.elements)
        what = "layer" if element.kind == "module" else "at the top level"
        title += plain(f"  slowest {what}{' by its own time' * has_modules}", WARNING)
    yield title
    facts = []
    if element.op and element.contents:
        facts.append(_fact("gives", contents(element)[:_MAX_CHARACTERS]))
    if element.precision and all(held.dtype != element.precision for held in element.contents):
        facts.append(_fact("computes in", element.precision))
    backends = outline.backends_of(element)
    if any(backends):
        shares = (f"{name or 'unknown'} ({counted(n, 'operator')})" for name, n in backends.items())
        facts.append(_fact("on", element.backend or ", ".join(shares)))
    if aliases := outline.aliases.get(element):
        facts.append(_fact("also called", ", ".join(aliases)[:_MAX_CHARACTERS]))
    if facts:
        yield Text("  ").join(facts)


def _sources(outline: Outline, element: Element) -> Iterator[Entry]:
    if outline.viewpoint.stage is None:
        yield plain(NO_GRAPH, WARNING)
        return
    if element in outline.sources:
        yield from _source(outline.sources[element], None)
        return
    # An export records no line for a module, so those of its operators stand for it.
    operators = outline.times.slowest_first(outline.operators_in(element))
    if element is outline.slowest:  # It was ranked by its own operators, without submodules.
        operators = [operator for operator in operators if operator.parent is element] or operators
    lines: dict[SourceCode, Element] = {}
    for operator in operators:
        if operator in outline.sources:
            lines.setdefault(outline.sources[operator], operator)
    for source, operator in list(lines.items())[:_MAX_SOURCES]:
        yield from _source(source, operator)
    if len(lines) > _MAX_SOURCES:
        yield plain(f"and {counted(len(lines) - _MAX_SOURCES, 'more line')}", DIM)
    if operators and not lines:
        yield plain("the files record no source line for it", DIM)


def _source(source: SourceCode, operator: Element | None) -> Iterator[Entry]:
    """Yield a source line and its code. Shorten the path if it is a link to an operator."""
    if operator is None:
        yield plain(source.line)
    else:
        yield DetailLink(plain(_LONG_PATH.sub("…", source.line)), operator)
    if source.code:
        yield plain(source.code, CODE)


def _time(outline: Outline, element: Element) -> Iterator[Entry]:
    times = outline.times
    if row := times.total.get(element):
        phase = outline.viewpoint.phase
        yield from _figures(
            outline, row, f"{phase} call" if phase else "iteration", element in times.left_out
        )
    if element in times.left_out:
        yield _left_out(times.left_out[element], is_bound=row is not None)
    if element in times.shared:
        others = "all the places that call it" if element.kind == "module" else "other operators"
        yield plain(f"{'' if row else 'it is timed only '}together with {others}:", DIM)
        yield from map(Timed, times.shared[element])
    is_explained = row or element in times.left_out or element in times.shared
    if not is_explained and (outline.backends_of(element) or element is outline.root):
        yield plain(times.missing or _why_untimed(element), DIM)
    own = times.own.get(element)
    if own and (row is None or own.share_pct != row.share_pct):
        has_modules = any(child.kind == "module" for child in element.elements)
        what = "without the modules in it" if has_modules else "less its delegate's other time"
        yield _fact(f"its own, {what}:", _median(outline, own))
    if row or own:
        yield from _caveats(outline, element)


def _caveats(outline: Outline, element: Element) -> Iterator[Text]:
    times = outline.times
    yield from (plain(caveat, WARNING) for caveat in times.caveats)
    for backend in outline.backends_of(element):
        if backend in times.unattributed:
            yield plain(f"in the whole method, {times.unattributed[backend]}", DIM)


def _why_untimed(element: Element) -> str:
    if element.kind == "operator" and element.backend not in (None, CPU):
        return "its delegate does not time it apart: it may be fused, or in the unattributed time"
    return "no event of this run is known to time it"


def _left_out(operators: Sequence[Element], is_bound: bool) -> Text:
    """Say why a graph's time is a lower bound, or unknown."""
    types = [op for op, _ in Counter(operator.op for operator in operators).most_common()]
    named = ", ".join(types[:_MAX_TYPES]) + (", …" if len(types) > _MAX_TYPES else "")
    verb = "is" if len(operators) == 1 else "are"
    return plain(
        f"{'a lower bound' if is_bound else 'unknown'}: {counted(len(operators), 'operator')} in "
        f"it {verb} untimed, or timed along with others outside it ({named})",
        WARNING,
    )


def _type_time(outline: Outline, type_: Element) -> Iterator[Entry]:
    yield from _calls(outline, type_)
    if type_ in outline.times.call:
        yield from _caveats(outline, type_)


def _calls(outline: Outline, type_: Element) -> Iterator[Entry]:
    row = outline.times.call.get(type_)
    if row is None:
        has_bounds = any(element in outline.times.total for element in type_.elements)
        why = "in full; each instance shows what is known" if has_bounds else "on its own"
        yield plain(outline.times.missing or f"no call of this type is timed {why}", DIM)
        return
    yield from _figures(outline, row, "call")
    # A module that several branches call is one instance.
    instances = len({e.path if e.kind == "module" else e for e in type_.elements})
    if row.instance_count < instances:
        yield plain(
            f"only {row.instance_count:,} of {instances:,} instances are timed in full", WARNING
        )


def _median(outline: Outline, row: Row) -> str:
    return f"{amount(outline.times.shown(row, 'p50'), outline.times.unit)} {outline.times.unit}"


def _figures(outline: Outline, row: Row, of_one: str, is_bound: bool = False) -> Iterator[Text]:
    times = outline.times

    def facts(*names: str) -> list[Text]:
        values = {name: times.shown(row, name) for name in names}
        return [_fact(name, amount(v, times.unit)) for name, v in values.items() if v is not None]

    has_spread = row.sample_count > 1
    basis = f"median of {counted(row.sample_count, of_one)}" if has_spread else f"one {of_one}"
    if times.is_estimated:
        basis = f"estimated, for one {of_one}"
    elif row.has_estimates:
        basis = f"estimated by the backend, {basis}"
    headline = plain("at least " * is_bound + _median(outline, row), "bold")
    if (share := times.share(row)) is not None:
        headline += plain(f"  {percent(share)} of {outline.viewpoint.phase or 'the method'}")
    yield headline + plain(f"  {basis}", DIM)
    if isinstance(times.shown(row, "p50"), Below):
        yield plain("below the timer's resolution", DIM)
    if has_spread:
        yield Text("  ").join(facts("min", "p10", "p90", "max"))
        yield Text("  ").join(facts("mean", "coldstart"))


def _arguments(outline: Outline, element: Element) -> Iterator[Text]:
    for name, value in json.loads(outline.arguments.get(element) or "{}").items():
        text = json.dumps(value, ensure_ascii=False)
        yield _fact(name, text if len(text) <= _MAX_CHARACTERS else text[:_MAX_CHARACTERS] + "…")


def _origins(outline: Outline, element: Element) -> Iterator[DetailLink]:
    for stage, name in outline.origins.get(element, ()):
        visit = Visit(outline.viewpoint._replace(stage=stage), ("operator", name))
        yield DetailLink(plain(name) + plain(f"  at the stage {stage}", DIM), visit)
