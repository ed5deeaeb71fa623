"""Read the calibration data once, and give it to each quantizer in the example's form."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import torch
from torch.utils import _pytree as pytree

from etdb.errors import UsageError
from etdb.notes import warn
from etdb.profiling.eager import EagerModel, Sample

#: The most items taken from anything but a list, since all are kept in memory.
MAX_STREAMED = 256


def read_calibration(data: object, eager: EagerModel) -> list[Sample]:
    """Return copies of the samples. Without data, the example is the only one."""
    if data is None:
        return [eager.example]
    if isinstance(data, torch.Tensor | Mapping):
        data = [data]
    if not isinstance(data, Iterable) or isinstance(data, str):
        raise UsageError(f"calibration takes a list or iterable, not {type(data).__name__}")
    limit = None if isinstance(data, Sequence) else MAX_STREAMED
    items = iter(data)
    samples = [_as_sample(item, n, eager).copy() for n, item in enumerate(islice(items, limit))]
    if not samples:
        raise UsageError("the calibration data is empty; an iterator can be read only once")
    if next(items, None) is not None:
        warn(f"only the first {limit} items of the calibration data are used; a list is used whole")
    return samples


def _as_sample(item: Any, number: int, eager: EagerModel) -> Sample:
    """Take as many arguments as the example has. What is left over is a data set's labels."""
    example = eager.example
    count = len(example.args)
    numbered = (f"argument {position}" for position in range(len(eager.parameters), count))
    names = [*eager.parameters[:count], *numbered, *example.kwargs]  # `*args` has no names.
    if isinstance(item, tuple | list) and item and _is_by_name(item[0], names):
        item = item[0]
    if _is_by_name(item, names):
        given = {name: item[name] for name in names if name in item}
    else:
        given = dict(zip(names, item if isinstance(item, tuple | list) else [item], strict=False))
    # An argument that is no tensor is a constant of the export, so a sample may leave it out.
    values = []
    for name, own in zip(names, [*example.args, *example.kwargs.values()], strict=True):
        if name not in given and any(map(torch.is_tensor, pytree.tree_leaves(own))):
            raise UsageError(f"calibration item {number} has no value for {name!r}")
        values.append(given.get(name, own))
    sample = Sample(tuple(values[:count]), dict(zip(example.kwargs, values[count:], strict=True)))
    if _ranks(sample) != _ranks(example):
        raise UsageError(
            f"calibration item {number} has {_shapes(sample)}, where the example has "
            f"{_shapes(example)}; give each item as the example is given"
        )
    return sample


def _is_by_name(item: object, names: Sequence[str]) -> bool:
    return isinstance(item, Mapping) and any(name in item for name in names)


def _ranks(sample: Sample) -> list[int | None]:
    return [leaf.dim() if torch.is_tensor(leaf) else None for leaf in sample.leaves()]


def _shapes(sample: Sample) -> str:
    leaves = sample.leaves()
    return ", ".join(str(list(x.shape)) if torch.is_tensor(x) else type(x).__name__ for x in leaves)


def in_batches(sample: Sample, example: Sample, is_fixed: bool) -> Iterator[Sample]:
    """Split a batch into those of the example's size, if `is_fixed`. A remainder is dropped."""
    leaves, structure = pytree.tree_flatten(tuple(sample))
    sizes = {
        position: (len(leaf), len(own))
        for position, (leaf, own) in enumerate(zip(leaves, example.leaves(), strict=True))
        if torch.is_tensor(leaf) and leaf.dim() and len(leaf) != len(own)
    }
    if not is_fixed or len(set(sizes.values())) != 1:
        yield sample
        return
    total, size = next(iter(sizes.values()))
    for start in range(0, total - size + 1, size):
        part = [x[start : start + size] if n in sizes else x for n, x in enumerate(leaves)]
        yield Sample(*pytree.tree_unflatten(part, structure))


def is_only_example(samples: Sequence[Sample], example: Sample) -> bool:
    pairs = (pair for each in samples for pair in zip(each.leaves(), example.leaves(), strict=True))
    return all(torch.equal(left, right) for left, right in pairs if torch.is_tensor(left))
