import pytest
import torch
from torch import nn

from tests.support.exports import build
from tests.support.recordings import edited


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.up, self.down = nn.Linear(4, width), nn.Linear(width, 4)

    def forward(self, x):
        return self.down(self.up(x))


class Blocks(nn.Module):
    """Five blocks, of which the last is wider, and a head."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(*map(Block, (8, 8, 8, 8, 32)))
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.blocks(x))

    def example_inputs(self):
        return (torch.ones(1, 4),)


def findings(db, extra_us):
    """Make each instruction take 50 µs, and a module's `extra_us[module][iteration]` more."""
    made = build(Blocks, "portable")
    db.load(made.record, made.program, made.dump, model="m")
    rows = db.latency(by="instruction").dropna(subset="instruction")
    modules, numbers = dict(zip(rows.instruction, rows.module, strict=True)), iter(range(5))

    def retime(events):
        number = next(numbers)
        clock = start = 10**9 * (number + 1)
        for instruction in sorted(modules):
            ticks = 1000 * (50 + extra_us.get(modules[instruction], [0] * 5)[number])
            for event in events:
                if event.instruction_id == instruction and event.chain_index == 0:
                    event.start_time, event.end_time = clock, clock + ticks
            clock += ticks
        [whole] = [event for event in events if event.name == "Method::execute"]
        whole.start_time, whole.end_time = start, clock

    db.load(edited(made.dump, retime), model="m", run="planted")
    return {row.kind: row for row in db.findings("m@planted").itertuples()}


def test_the_slowest_layer_is_the_folded_one(db):
    found = findings(db, {"head": [100] * 5, "blocks.4.up": [10] * 5})
    assert db.latency(by="module").module[0] == "head"
    layer = found["slowest_layer"]
    assert (layer.module, layer.amount) == ("blocks.*.up", pytest.approx(0.52))
    assert "5 instances" in layer.finding
    assert layer.details.endswith("--fold")
    assert "self.up(x)" in layer.code
    assert "slow_instance" not in found


def test_an_instance_that_holds_most_of_a_folded_layer_is_named_itself(db):
    layer = findings(db, {"blocks.4.up": [2000] * 5})["slowest_layer"]
    assert (layer.module, layer.amount) == ("blocks.4.up", pytest.approx(4.1))
    assert "instances" not in layer.finding and "--fold" not in layer.details


def test_an_instance_that_is_always_slower_is_named(db):
    found = findings(db, {"blocks.2.down": [100] * 5})["slow_instance"]
    assert (found.module, found.amount) == ("blocks.2.down", pytest.approx(0.2))
    assert "3 times as long as the 3 other instances of blocks.*.down" in found.finding


@pytest.mark.parametrize(
    "extra_us",
    [{"blocks.4.up": [300] * 5}, {"blocks.2.up": [0, 900, 0, 900, 900]}, {"blocks.2.up": [20] * 5}],
    ids=["more work", "stalls", "a little"],
)
def test_no_other_instance_is(db, extra_us):
    assert "slow_instance" not in findings(db, extra_us)
