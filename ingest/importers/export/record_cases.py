"""The inputs and outputs that an ETRecord carries beside its graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.span import FormatError, Span, Tensor
from etdb.ingest.decoding.torch_pickle import read_saved
from etdb.ingest.records.program import TestCase
from etdb.notes import warn
from etdb.values.dtypes import Scalar

#: Gives what `torch.save` wrote under a name, if there is any.
Saved = Callable[[str], Span | None]


def read_cases(
    saved: Saved, main: str | None, examples: dict[str, str], allowance: Allowance | None = None
) -> dict[str, list[TestCase]]:
    """By origin. `examples` names each method's example inputs; `main` is the unnamed method."""
    read = partial(_read, saved, allowance)
    references = read("reference_outputs")
    outputs = references if isinstance(references, dict) else {}
    recorded = [
        TestCase(main if method == "forward" and main else method, position, [], _leaves(values))
        for method, cases in outputs.items()
        if isinstance(method, str) and isinstance(cases, list | tuple)
        for position, values in enumerate(cases)
    ]
    if main and (inputs := _leaves(read("representative_inputs"))):
        first = next((case for case in recorded if case.method == main), None)
        if first is None:
            recorded.append(TestCase(main, 0, inputs, []))
        else:
            first.inputs = inputs
    traced = [TestCase(method, 0, _leaves(read(name)), []) for method, name in examples.items()]
    by_origin = {"record": recorded, "example": [case for case in traced if case.inputs]}
    return {origin: cases for origin, cases in by_origin.items() if cases}


def _read(saved: Saved, allowance: Allowance | None, name: str) -> object:
    span = saved(name)
    try:
        return read_saved(span, allowance) if span is not None and span.size else None
    except FormatError as error:
        warn(f"The ETRecord's {name} were left out: {error}")
        return None


def _leaves(saved: object) -> list[Tensor | Scalar]:
    def walk(item: object) -> Iterator[Tensor | Scalar]:
        if isinstance(item, dict | list | tuple):
            for inner in item.values() if isinstance(item, dict) else item:
                yield from walk(inner)
        elif isinstance(item, Tensor | bool | int | float | str):
            yield item

    return list(walk(saved))
