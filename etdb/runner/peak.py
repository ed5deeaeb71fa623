"""The peak RAM of a run: the calls that it is measured on, its counter and its sentence."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from etdb.ingest.decoding.span import Tensor
from etdb.ingest.records.counters import Counter
from etdb.ingest.records.program import Method
from etdb.runner.cases import Case
from etdb.store.ram import PEAK_NAME, PEAK_RESOLUTION_BYTES
from etdb.text.numbers import quantity
from etdb.text.words import sentence

_LEFT_OUT = "the runtime's code and the profiler"
_MEANING = "Peak RAM of loading and running the program on the host"


class Peak(NamedTuple):
    bytes: int | None
    why_unknown: str | None


def largest_cases(cases: Sequence[Case]) -> list[int]:
    """Return the index of each method's first case with the most bytes of input."""

    def input_bytes(index: int) -> int:
        return sum(value.data.size for value in cases[index].inputs if isinstance(value, Tensor))

    return [
        max((index for index, case in enumerate(cases) if case.method == method), key=input_bytes)
        for method in dict.fromkeys(case.method for case in cases)
    ]


def peak_counters(
    peak: Peak, cases: Sequence[Case], methods: Mapping[str, Method]
) -> list[Counter]:
    """Return the peak's counter, or none if it is unknown."""
    if peak.bytes is None:
        return []
    measured = [cases[index] for index in largest_cases(cases)]
    caveats = (text for case in measured for text in _below_bounds(case, methods[case.method]))
    counter = Counter(
        PEAK_NAME,
        peak.bytes,
        "bytes",
        meaning=_MEANING,
        note=next(caveats, None),
        method_name=measured[0].method if len(measured) == 1 else None,
        is_main=True,
    )
    return [counter]


def _below_bounds(case: Case, method: Method) -> Iterator[str]:
    for position, (value, index) in enumerate(zip(case.inputs, method.inputs, strict=True)):
        if isinstance(value, Tensor) and value.shape != (bound := method.tensors[index].shape):
            yield (
                f"the peak RAM is for {list(value.shape)} as input {position} of {case.method}, "
                f"and may be higher at its bound of {list(bound)}"
            )


def describe_peak(peak: Peak, counters: Sequence[Counter]) -> str:
    if peak.bytes is None:
        return f"the peak RAM is unknown: {peak.why_unknown}"
    is_noise = peak.bytes < PEAK_RESOLUTION_BYTES
    amount = "under 1 MB" if is_noise else quantity(peak.bytes / 1e6, "MB")
    said = f"loading and running it raised the peak RAM by {amount}, without {_LEFT_OUT}"
    return ". ".join([said, *(sentence(each.note)[:-1] for each in counters if each.note)])
