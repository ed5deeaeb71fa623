"""Which weights of a live object have their bytes kept."""

import hashlib
import tracemalloc

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode

from etdb.ingest.rows import tensors


class Marked(torch.Tensor):
    pass


def holding(*weights):
    """A graph that returns its weights."""
    root, graph = nn.Module(), torch.fx.Graph()
    for number, weight in enumerate(weights):
        root.register_buffer(f"w{number}", weight)
    graph.output([graph.get_attr(f"w{number}") for number in range(len(weights))])
    return torch.fx.GraphModule(root, graph)


def stored(db):
    return db.sql("select * from tensor t join blob b on b.id = t.blob_id order by t.name")


@pytest.mark.parametrize("limit", [1 << 20, 8])
def test_hashes_and_statistics_do_not_depend_on_keeping_the_bytes(limit, db, monkeypatch):
    monkeypatch.setattr(tensors, "STORED_FILE_BYTES", limit)
    weights = [torch.arange(6.0).view(2, 3).t(), torch.tensor(3), torch.arange(9.0)[2::4]]
    assert db.load(holding(*weights, torch.empty(0, 2))).model == "model"
    found = stored(db)[:3]
    data = [weight.contiguous().numpy().tobytes() for weight in weights]
    assert list(found["sha256"]) == [hashlib.sha256(part).hexdigest() for part in data]
    assert list(found["mean_value"]) == [2.5, 3, 4]
    assert list(found["content"].dropna()) == (data if limit > 8 else [])


def test_copies_of_a_weight_count_once_towards_the_limit(db, monkeypatch):
    weight = torch.arange(6.0)
    monkeypatch.setattr(tensors, "STORED_FILE_BYTES", weight.nbytes)
    db.load(holding(weight, weight.clone().view(2, 3)))
    assert db.tensor("w1").tolist() == [[0, 1, 2], [3, 4, 5]]


def test_large_weights_are_not_all_copied_at_once(db, monkeypatch):
    monkeypatch.setattr(tensors, "STORED_FILE_BYTES", 1 << 20)
    db.load(holding(torch.ones(1)), model="imports")
    module = holding(*(torch.full((1 << 17,), float(n)) for n in range(64)))  # 32 MiB.
    tracemalloc.start()
    db.load(module)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20


def test_tensors_without_plain_bytes_keep_their_shape(db):
    fake = FakeTensorMode().from_tensor(torch.ones(2))
    odd = (fake, torch.ones(2, device="meta"), torch.ones(2).as_subclass(Marked))
    db.load(holding(torch.ones(2), *odd, torch.ones(2).to_sparse()))
    assert list(stored(db)["name"]) == ["w0"]
    assert list(db.sql("select shape from value where kind = 'buffer'")["shape"]) == ["[2]"] * 5
