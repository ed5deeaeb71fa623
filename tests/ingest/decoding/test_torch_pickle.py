import pickle
import random
from collections import OrderedDict

import pytest
import torch

from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.decoding.torch_pickle import read_saved, read_weights
from tests.support.record_files import saved


def pickled(item):
    return Span.of_bytes(pickle.dumps(item))


def with_attribute(tensor):
    tensor.note = "set by a library"
    return tensor


GRID = torch.arange(24.0).reshape(1, 2, 3, 4)
TENSORS = {
    "plain": GRID,
    "bfloat16": GRID.bfloat16(),
    "bool": GRID > 5,
    "uint16": GRID.to(torch.uint16),
    "float8": GRID.to(torch.float8_e4m3fn),
    "channels last": GRID.contiguous(memory_format=torch.channels_last),
    "slice": GRID[0, 1, 1:, ::2],
    "expanded": torch.arange(3).expand(2, 3),
    "empty": torch.zeros(0, 3),
    "scalar": torch.tensor(2.5, dtype=torch.float64),
    "parameter": torch.nn.Parameter(GRID),
    "marked parameter": with_attribute(torch.nn.Parameter(GRID)),
    "marked tensor": with_attribute(GRID.clone()),
}


@pytest.mark.parametrize("write", [saved, pickled])
@pytest.mark.parametrize("name", TENSORS)
def test_tensors_are_what_torch_wrote(write, name):
    tensor = TENSORS[name]
    found = read_saved(write(tensor))
    assert (f"torch.{found.dtype}", found.shape) == (str(tensor.dtype), tuple(tensor.shape))
    assert (
        list(found.data.read()) == tensor.detach().flatten().contiguous().view(torch.uint8).tolist()
    )


@pytest.mark.parametrize("write", [saved, pickled])
def test_containers_and_scalars(write):
    item = OrderedDict(a=[1, -(2**40), 2.5, None, True], b=("é", (), {3: torch.Size([4])}))
    assert read_saved(write(item)) == item


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("write", [saved, pickled])
def test_other_names_are_refused_and_not_run(write, tmp_path):
    span = write({"odd": Touches(tmp_path / "ran"), "plain": GRID})
    with pytest.raises(FormatError, match=r"names '_?io\.open'"):
        read_saved(span)
    tensors, others = read_weights(span, Allowance(span.size))
    assert (list(tensors), list(others)) == (["plain"], ["odd"])
    assert not (tmp_path / "ran").exists()


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (GRID.as_subclass(Subclass), "Subclass"),
        (torch.tensor([1j]).conj(), "conjugation"),
        ([print], "print"),
        ([2**64], "64 bits"),
    ],
)
def test_what_cannot_be_represented_is_refused(item, cause):
    with pytest.raises(FormatError, match=cause):
        read_saved(saved(item))


def test_cyclic_shared_and_deep_containers_are_refused():
    cyclic, shared = [], []
    cyclic.append(cyclic)
    for _ in range(50):
        shared = [shared, shared]
    deep = pickle.EMPTY_TUPLE + pickle.TUPLE1 * 100_000
    for span in (pickled(cyclic), pickled(shared), Span.of_bytes(deep + pickle.STOP)):
        with pytest.raises(FormatError, match="nested more than"):
            read_saved(span)
    as_key = pickle.EMPTY_DICT + deep + pickle.NONE + pickle.SETITEM + pickle.STOP
    with pytest.raises(FormatError, match="key"):
        read_saved(Span.of_bytes(as_key))


@pytest.mark.parametrize("write", [saved, pickled])
def test_mutated_files_are_read_or_refused(write):
    whole = write({"a": TENSORS["slice"], "b": [TENSORS["uint16"], TENSORS["parameter"]]}).read()
    rng = random.Random(0)
    refused = 0
    for _ in range(1500):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            read_saved(Span.of_bytes(bytes(data)))
        except FormatError:
            refused += 1
    assert 0 < refused < 1500
