"""A log that a terminal wrapped reads as the clean one does, or says what is in doubt."""

import io
import logging
import random

import pytest
from rich.console import Console
from rich.logging import RichHandler

from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.partition_log import PartitionLogImporter
from tests.ingest.importers.partition_log.test_reader import ROWS, table
from tests.support.cases import DATA
from tests.support.wrapping import COPIES, WRAPS, at_characters, wrapped

#: Between them: full stops inside and at the end, hyphens, numbers, a long word, two spaces.
REASONS = [
    "invalid dtype",
    "mean.dim needs 4D tensors, got tensor of rank 3",
    "The reshape is symbolic. Output shape is [1, s0, 64] and dims at [1] are not known.",
    "only dim-order preserving clones are taken.",
    "no conversion from torch.int64 to torch.float32",
    "only support power == 2, got 2.5",
    "Expected  weight to be constant",
    "it cannot be fused with quantized_decomposed_dequantize_per_tensor_default_12",
]
NODES = ["aten_add_tensor", "aten_mean_dim", "dim_order_ops__to_dim_order_copy_default"]
FORMATS = [
    "{}",
    "DEBUG:executorch.backends.xnnpack.partition.config.generic_node_configs:{}",
    "[DEBUG 2026-03-01 10:00:00,123 utils.py:578] {}",
    "{} (utils.py:578)",
]
OTHER_OUTPUT = ["Lowering the model.", "step 3 of 7", "", "saved to out/model.pte"]


def message(node, reason):
    return f"WhyNoPartition: Node {node} was not partitioned because {reason}."


MESSAGES = [message(f"{NODES[n % 3]}_{n}", REASONS[n % 8]) for n in range(24)]


def parse(text):
    span, importer = Span.of_bytes(text.encode()), PartitionLogImporter()
    assert importer.claims(span)
    return importer.parse(span)


def random_log(draw):
    form, lines = draw.choice(FORMATS), []
    for number in range(draw.choice([1, 2, 5, 30])):
        lines += draw.sample(OTHER_OUTPUT, draw.choice([0, 0, 0, 1]))
        node = f"{draw.choice(NODES)}_{number}"
        lines.append(form.format(message(node, draw.choice(REASONS))))
    how = draw.choice(WRAPS), draw.randint(12, 200), draw.choice(COPIES)
    text = "\n".join(lines) + "\n"
    return text, wrapped(text, *how), how


def test_any_wrapping_gives_the_same_reasons_or_names_a_line():
    same = 0
    for seed in range(400):
        text, saved, how = random_log(random.Random(seed))
        clean, found = parse(text), parse(saved)
        assert not clean.doubts
        assert [each.node for each in found.rejections] == [each.node for each in clean.rejections]
        assert found.rejections == clean.rejections or found.doubts, (seed, how)
        same += found.rejections == clean.rejections
    assert same > 370


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize("width", [80, 120])
def test_common_terminals_lose_nothing(wrap, width):
    text = "\n".join(map(FORMATS[1].format, MESSAGES))
    expected = [" ".join(REASONS[n % 8].split()) for n in range(24)]
    for copy in COPIES:
        found = parse(wrapped(text, wrap, width, copy))
        assert [each.reason for each in found.rejections] == expected


@pytest.mark.parametrize("width", [100, 120, 160])
def test_a_log_that_rich_laid_out(width):
    console = Console(file=io.StringIO(), width=width, force_terminal=True)
    handler = RichHandler(console=console)
    for text in MESSAGES:
        handler.emit(logging.LogRecord("x", logging.DEBUG, "utils.py", 578, text, (), None))
    assert parse(console.file.getvalue()).rejections == parse("\n".join(MESSAGES)).rejections


def test_a_truncated_reason_is_marked_and_the_load_warns(db, tmp_path, caplog):
    folder = DATA / "dynamic_shapes"
    lines = (folder / "extra" / "xnnpack_partitioner.log").read_text().splitlines()
    (tmp_path / "cut.log").write_text("\n".join(line[:-9] for line in lines))
    db.load(folder / "model.etrecord", folder / "model.pte", tmp_path / "cut.log")
    reasons = db.fallbacks().reason.dropna()
    assert len(reasons)
    assert reasons.str.endswith("(cut short in the log)").all()
    assert "cut.log: line 1: the reason for" in caplog.text


def test_a_message_that_ends_before_its_reason_is_reported():
    found = parse(f"{MESSAGES[0]}\n{MESSAGES[1][:40]}\n{MESSAGES[2]}")
    assert len(found.rejections) == 2
    assert found.doubts == ["line 2: a message breaks off before its reason"]


def test_a_lone_break_that_may_be_a_space_is_reported():
    found = parse(wrapped(MESSAGES[0], at_characters, len(MESSAGES[0]) - 11))
    assert found.rejections[0].reason == "invalid dtype"
    assert "wrapped at 'inv|alid'" in found.doubts[0]


@pytest.mark.parametrize("wrap", WRAPS)
def test_a_wrapped_table_is_read_or_refused(wrap):
    text = f"Rejected:\n{table(ROWS[:4])}\n{table(ROWS[5:])}"
    clean = parse(text).rejections
    for width in range(20, 130):
        saved = wrapped(text, wrap, width, COPIES[width % len(COPIES)])
        try:
            assert parse(saved).rejections == clean, width
        except FormatError:
            assert width < 50


def test_a_table_without_its_right_side_is_refused():
    with pytest.raises(FormatError, match="line 1 has lost its right side"):
        parse("\n".join(line[:80] for line in table().splitlines()))
