"""The choice of peers, on ranges like those of real networks."""

from types import SimpleNamespace

from etdb.queries.quantization.suspects import rank

#: The ranges in one block of all-MiniLM-L6-v2, whose last layers are wide in every block.
BLOCK = {"query": 12, "key": 13, "value": 6, "out": 3, "up": 31, "down": 120, "add": 130}


def suspects(ranges, levels=256, first_role="result", lows=None):
    rows = [
        SimpleNamespace(
            module=module,
            op="aten.linear.default",
            range_min=(low := (lows or {}).get(module, -width / 2)),
            range_max=low + width,
            role="result" if index else first_role,
            granularity="tensor",
            levels=levels,
            scale=width / (levels - 1),
        )
        for index, (module, width) in enumerate(ranges.items())
    ]
    return [each.quantizer.module for each in rank(None, [rows]) if each.reason]


def blocks(block=BLOCK):
    return {f"layer.{n}.{name}": width + n / 10 for n in range(6) for name, width in block.items()}


def test_a_layer_is_held_against_the_same_one_in_other_blocks():
    assert suspects(blocks()) == []
    assert suspects(blocks() | {"layer.3.out": 100}) == ["layer.3.out"]


def test_a_layer_that_is_out_of_line_in_every_block_is_still_found():
    found = suspects(blocks(BLOCK | {"value": 3e38}))
    assert found == [f"layer.{n}.value" for n in range(6)]


def test_a_wide_range_on_one_side_of_zero_is_a_suspect_unless_a_relu_made_it():
    lows = {"layer.0.down": -3, "layer.1.down": 0, "layer.2.key": -0.1}
    assert suspects(blocks(), lows=lows) == ["layer.0.down"]


def test_the_earliest_of_the_worst_comes_first():
    ranges = blocks() | {"layer.2.value": 600, "layer.2.out": 400}
    assert suspects(ranges) == ["layer.2.value", "layer.2.out"]


def test_sixteen_bits_have_room_for_an_outlier():
    assert suspects(blocks() | {"layer.3.out": 100}, levels=1 << 16) == []


def test_raw_pixels_and_a_steady_growth_are_not_outliers():
    assert suspects({"x": 255, "a": 2, "b": 3, "c": 4}, first_role="input") == []
    assert suspects({name: 2.0**index for index, name in enumerate("abcdefghijkl")}) == []
