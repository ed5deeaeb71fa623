import random

import numpy as np
import pytest

from etdb.accuracy.compare.mapping_file import read_mapping
from etdb.accuracy.compare.matching import match
from etdb.errors import InputError
from tests.accuracy.compare.build import layer, snapshot

X = np.arange(4.0)


def chain(prefix, layers):
    """Layers that are alike in shape. Each is a seed for its weights, or None for a Tanh."""
    nodes, x = [], X
    for place, seed in enumerate(layers):
        weight = None if seed is None else np.random.default_rng(seed).normal(size=(4, 4))
        y = np.tanh(x) if weight is None else weight @ x / 2
        op = "Tanh" if weight is None else "Linear"
        nodes.append(layer(f"{prefix}.{place}", op, x, y, weight, "summary"))
        x = y
    return nodes


def partners(ours, theirs, rule="auto", mapping=None):
    target, reference = snapshot(*ours), snapshot(*theirs)
    pairs = match(target, reference, rule, mapping)
    assert len({right for _, right in pairs}) == len(list(pairs))
    return {left.module: right.module for left, right in pairs if left.module}


@pytest.mark.parametrize("prefix", ["net", "renamed"])
@pytest.mark.parametrize("seed", range(25))
def test_an_inserted_or_removed_layer_makes_no_false_pair(seed, prefix):
    rng = random.Random(seed)
    layers = [each for n in range(rng.randint(2, 6)) for each in (n, None)]
    place = rng.randrange(0, len(layers) + 1, 2)
    longer = [*layers[:place], 99, *layers[place:]]
    true = {f"{prefix}.{i + (i >= place)}": f"net.{i}" for i in range(len(layers))}
    assert partners(chain(prefix, longer), chain("net", layers)) == true
    assert partners(chain("net", layers), chain(prefix, longer)) == {b: a for a, b in true.items()}


def test_layers_that_nothing_tells_apart_stay_unmatched():
    assert partners(chain("net", [1, 2, 3]), chain("net", [4, 5])) == {}


def test_renamed_layers_pair_without_equal_weights():
    found = partners(chain("new", [1, None, 2]), chain("old", [3, None, 4]))
    assert found == {f"new.{i}": f"old.{i}" for i in range(3)}


def test_swapped_weights_are_a_fault_and_not_a_renaming():
    found = partners(chain("net", [1, 2]), chain("net", [2, 1]))
    assert found == {"net.0": "net.0", "net.1": "net.1"}


def test_layers_are_found_inside_a_new_wrapper():
    wrapped = [layer("body", "Body", X, X, children=chain("body.net", [1, 2]))]
    assert partners(wrapped, chain("net", [1, 2])) == {"body.net.0": "net.0", "body.net.1": "net.1"}


def block(path, child):
    return layer(path, "Block", X, X, children=[layer(f"{path}.{child}", "Linear", X, X)])


@pytest.fixture
def mapping(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "map.yaml").write_bytes(text.encode(encoding))
        return read_mapping(tmp_path / "map.yaml")

    return read


@pytest.mark.parametrize("rule", ["exact", "auto"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_longest_key_wins_however_the_file_was_saved(mapping, encoding, rule):
    text = "Cell:\r\n  stack: blocks\r\n  stack.0: last\r\nBlock:\r\n\ton: fc1\r\n"
    ours = [block("stack.0", "on"), block("stack.1", "on")]
    theirs = [block("blocks.1", "fc1"), block("last", "fc1")]
    assert partners(ours, theirs, rule, mapping(text, encoding)) == {
        "stack.0": "last",
        "stack.0.on": "last.fc1",
        "stack.1": "blocks.1",
        "stack.1.on": "blocks.1.fc1",
    }


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("TopLayer:\n  stak: blocks\n", "line 2: the target's .* 'stak'; the nearest is 'stack'"),
        ("TopLayer:\n\n  stack: BLOCK\n", "line 3: the reference's .* the nearest is 'blocks'"),
        ("Blok:\n  up: fc1\n", "line 1: .* no class 'Blok'; the nearest is 'Block'"),
        ("Block:\n  up: fc2\n", "line 2: .* the nearest is 'fc1'"),
        ("Block:\n  up: fc1\n  up: fc2\n", "line 3: 'up' is already on line 2"),
        ("Block:\n  up:\n", "line 2: a name is missing"),
        ("stack: blocks\n", "line 1: a mapping is"),
        ("Block: {up: fc1\n", "line 2: not YAML"),
        ("# nothing\n", "is empty"),
        pytest.param("[" * 5000, "not a layer mapping", id="deep"),
        pytest.param(BOMB, "line 1: a mapping is", id="aliases"),
    ],
)
def test_a_mistake_in_a_mapping_is_pointed_out(mapping, text, message):
    sides = [snapshot(block("stack.0", "up"))], [snapshot(block("blocks.0", "fc1"))]
    with pytest.raises(InputError, match=rf"map\.yaml: .*{message}"):
        mapping(text).check(*sides)
