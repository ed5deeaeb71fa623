"""Builds share what did not change."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from etdb.ingest.decoding.span import Span
from etdb.ingest.rows import pieces
from tests.docs.pages import SAMPLE

STORED = """
select (select coalesce(sum(length(content)), 0) from piece)
     + (select coalesce(sum(length(content)), 0) from blob) as bytes,
       (select count(*) from source) as traces,
       (select count(*) from operator_text) as texts
"""


def program_of(layers):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    exported = torch.export.export(torch.nn.Sequential(*layers).eval(), (torch.ones(1, 512),))
    lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
    return bytes(lowered.to_executorch().buffer)


@pytest.fixture(scope="module")
def builds():
    """The second has a new layer in front, which moves all the other weights."""
    torch.manual_seed(0)
    layers = [torch.nn.Linear(512, 512) for _ in range(3)]
    return program_of(layers), program_of([torch.nn.LayerNorm(512), *layers])


@pytest.mark.slow
def test_a_changed_build_stores_little_more_than_its_change(db, builds):
    db.load(builds[0], model="old")
    before = db.sql(STORED).bytes[0]
    db.load(builds[1], model="new")
    assert db.sql(STORED).bytes[0] - before < before / 20
    db.remove("old")
    assert db.program("new") == builds[1]
    assert db.sql(STORED).bytes[0] <= len(builds[1])


@pytest.mark.slow
def test_an_equal_build_adds_no_bytes_and_no_long_text(db):
    db.load(SAMPLE, model="old")
    before = db.sql(STORED)
    db.load(SAMPLE, model="new")
    assert before.traces[0] > 0 and before.texts[0] > 0
    assert db.sql(STORED).equals(before)


def test_a_changed_graph_adds_the_text_of_what_changed_and_takes_it_along(db):
    def exported(slope):
        layers = torch.nn.Linear(4, 4), torch.nn.LeakyReLU(slope), torch.nn.Linear(4, 4)
        return torch.export.export(torch.nn.Sequential(*layers), (torch.ones(1, 4),))

    db.load(exported(0.25), model="old")
    db.load(exported(0.5), model="new")
    assert db.sql(STORED).texts[0] == 4
    db.remove("old")
    assert db.sql(STORED).texts[0] == 3
    kept = db.sql("select arguments from operator_detail order by position").arguments
    assert [json.loads(each).get("negative_slope") for each in kept] == [None, 0.5, None]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 600_000), st.sampled_from([1, 2, 256])), max_size=4))
def test_pieces_cover_any_bytes_exactly(stretches):
    random = np.random.default_rng(0)
    data = b"".join(random.integers(0, top, size, np.uint8).tobytes() for size, top in stretches)
    parts = [data[start:end] for start, end in pieces._ranges(Span.of_bytes(data))]
    assert b"".join(parts) == data
    assert all(pieces.MIN_BYTES <= len(part) <= pieces.MAX_BYTES for part in parts[:-1])
