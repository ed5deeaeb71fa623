import base64
import hashlib
import random

import pytest

from etdb.errors import InputError
from etdb.ingest.decoding.console_text import log_lines
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.console_log.dumps import read_dumps
from etdb.ingest.inputs import identify
from tests.support import wrapping
from tests.support.cases import DATA

CASE = DATA / "external_weights"
DUMP = (CASE / "run.etdp").read_bytes()
OTHER = (DATA / "cnn_xnnpack" / "run.etdp").read_bytes()
BUFFER = bytes(range(256))


def command(data, file):
    return f'echo "{base64.b64encode(data).decode()}" | base64 -d >{file}'


def log(dump=DUMP, begin="#[RUN THIS]", end="#[END]"):
    """The buffer is on line 4, and the dump on line 6."""
    lines = ['boot: echo "hello"', begin, "# Writing debug_buffer.bin [base64]"]
    lines += [command(BUFFER, "debug_buffer.bin"), "# Writing etdump.bin [base64]"]
    lines += [command(dump, "etdump.bin"), "python3 -m x --etdump_path etdump.bin", end, "done"]
    return "\n".join(lines) + "\n"


def wrapped(text, width):
    lines = text.splitlines()
    return "\n".join(line[at : at + width] for line in lines for at in range(0, len(line), width))


def prefixed(text, prefix):
    lines = enumerate(text.splitlines(), 95)
    return "\n".join(prefix.format(n=n, t=n / 10) + line for n, line in lines)


def read(data):
    span = Span.of_bytes(data.encode() if isinstance(data, str) else data)
    assert identify(span) == "console_log"
    found = read_dumps(log_lines(span))
    return [(each.span.read(), each.dump.debug_buffer.read()) for each in found]


PREFIXES = [
    "",
    "[{t:7.3f}] ",
    "{t} -> ",
    "12:00:{n:04}",
    "上午 9:{n}│",
    "\x1b[32mI ({n}) app: \x1b[0m",
]
NOISE = random.Random(0).randbytes(3000)
SAVED = {
    "release 0.7": log(begin="#---", end="#---"),
    "crlf": log().replace("\n", "\r\n"),
    "cr": log().replace("\n", "\r"),
    "cr cr lf": wrapped(log(), 80).replace("\n", "\r\r\n"),
    "blank lines": wrapped(log(), 80).replace("\n", "\n\n"),
    "codes": log().replace("AAAA", "AA\x1b[0m\x1b[K\x1b]0;title\a\x1b(BAA"),
    "nuls": log().replace("AAAA", "AA\0AA"),
    "noise": b"\xff\xfe" + NOISE + log().encode().replace(b"AAAA", b"AA\xf8AA") + NOISE,
    "noise like a byte order mark": b"\xff\xfe" + log().encode(),
    "utf-16 appended to it": log().encode() + "done\n".encode("utf-16") * 500,
    "nuls at power-on": b"\0\xff\0\xfe" * 100 + log().encode(),
    "nuls at a reset": "boot\n" + "\0" * 5000 + log(),
    "appended utf-16": b"x" * 2001 + log().encode("utf-16"),
    "after megabytes": b"waiting for the board\n" * 400_000 + log().encode(),
    "after megabytes of noise": NOISE * 500 + log().encode(),
    "prefix before wrapping": wrapped(prefixed(log(), "[{t}] "), 80),
    **{
        encoding: prefixed(wrapped(log(), 80), "上午 {n}: ").encode(encoding)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
}


@pytest.mark.parametrize("way", SAVED)
def test_however_a_log_was_saved_it_holds_the_same(way):
    assert read(SAVED[way]) == [(DUMP, BUFFER)]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_wrapping_at_any_width_with_a_prefix_on_each_piece(prefix):
    for width in range(40, 133):
        assert read(prefixed(wrapped(log(), width), prefix)) == [(DUMP, BUFFER)], width


@pytest.mark.parametrize("wrap", wrapping.WRAPS)
def test_wrapping_inside_the_command_loses_neither_dump_nor_buffer(wrap):
    """Release 0.7 announces nothing, so a command that was not recognised would go unnoticed."""
    draw = random.Random(0)
    for _ in range(40):
        width = draw.randint(40, 132)
        prefix = "." * (width - draw.randint(1, 8)) + " "  # The first break falls near `echo`.
        text = prefixed(log(begin="#---", end="#---"), draw.choice(["", prefix]))
        saved = wrapping.wrapped(text, wrap, width, draw.choice(wrapping.COPIES))
        assert read(saved) == [(DUMP, BUFFER)], (width, prefix)


def without(text, after, skip, count):
    at = text.index(after) + skip
    return text[:at] + text[at + count :]


DAMAGED = {
    "mixes encodings": log().encode("utf-16") + log().encode(),
    "line 6: the dump breaks off after 1,000 of": log()[: log().index("FRDAw") + 989],
    "line 6: the dump breaks off": log()[:2000] + "\nboot: again\n" + log(),
    "line 33: the dump breaks off": "\n".join(wrapped(log(), 80).split("\n")[:33]),
    "line 6: the dump has .* lost some": without(log(), "FRDAw", 100, 4),
    "line 6: the dump has .* gained some": log().replace("FRDAw", "FRDAwAAAA"),
    "line 6: the dump is not whole": without(log(), "FRDAw", 0, 1),
    "line 6: the dump cannot be read": without(log(), "FRDAw", 0, 4),
    "line 1: the dump ends here, but its beginning": log()[2000:],
    "line 4: the debug buffer is not whole": without(log(), "AAECAw", 30, 1),
    "line 4: the base64 breaks off": log()[:200],
    "line 2: .* its dump is missing": log().replace(command(DUMP, "etdump.bin"), "") + log(),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_log_is_refused_with_its_line(cause):
    with pytest.raises(FormatError, match=cause):
        read(DAMAGED[cause])


def test_a_log_is_never_run(tmp_path):
    marker = tmp_path / "ran"
    assert read(log().replace(">etdump.bin", f">etdump.bin; touch {marker}")) == [(DUMP, BUFFER)]
    assert not marker.exists()


def test_what_only_speaks_of_dumps_is_no_log():
    source = 'printf("#[RUN THIS]\\n");\nprintf("echo \\"%s\\" | base64 -d >etdump.bin\\n", b);'
    manual = '#[RUN THIS]\necho "<base64>" | base64 -d >etdump.bin\n#[END]'
    for data in (source.encode(), manual.encode(), NOISE, bytes(2 << 20)):
        assert identify(Span.of_bytes(data)) is None


def test_a_large_binary_file_is_only_sampled(monkeypatch):
    sizes, whole = [], Span.read
    monkeypatch.setattr(Span, "read", lambda *a: sizes.append(len(whole(*a))) or whole(*a))
    assert identify(Span.of_bytes(NOISE * 5000)) is None
    assert 0 < sum(sizes) < 50_000 + 16_384  # With the head by which Vela's files are known.


def test_a_log_saved_two_ways_is_one_run_in_cycles(db, tmp_path):
    first, second = tmp_path / "board.log", tmp_path / "again.txt"
    first.write_text(log())
    second.write_bytes(SAVED["utf-16"])
    db.load(CASE / "model.pte", first, model="m")
    db.load(second)
    query = """select name, run.sha256, time_unit, time_unit_is_assumed, kind, path
        from run join artifact on run_id = run.id"""
    assert db.sql(query).to_numpy().tolist() == [
        ["board", hashlib.sha256(DUMP).hexdigest(), "cycles", 1, "console_log", str(first)]
    ]
    assert "p50_cycles" in db.latency()


@pytest.mark.parametrize(("options", "factor"), [({"clock_hz": 5e8}, 2), ({"time_unit": "ns"}, 1)])
def test_units_apply_and_outlast_another_load(db, options, factor):
    db.load(DUMP, model="plain")
    db.load(log().encode(), model="logged", **options)
    db.load(log().encode(), model="logged")
    plain, logged = (db.latency(name, by="method").p50_ms[0] for name in ("plain", "logged"))
    assert logged == pytest.approx(plain * factor)


def test_a_log_gives_the_unit_of_the_dump_that_was_taken_from_it(db):
    db.load(DUMP, log().encode(), model="together")
    db.load(DUMP, model="apart")
    db.load(log().encode(), model="apart")
    assert db.sql("select time_unit from run").time_unit.tolist() == ["cycles", "cycles"]


def test_each_boot_is_a_run(db, tmp_path):
    path = tmp_path / "board.log"
    path.write_text(log() + command(OTHER, "etdump.bin"))
    db.load(path)
    assert sorted(db.models().run) == ["board", "board-2"]
    assert read_dumps(log_lines(Span.of_file(path)))[1].dump.debug_buffer is None


def test_a_damaged_log_in_a_folder_is_not_skipped(db, tmp_path):
    folder = tmp_path / "build"
    folder.mkdir()
    (folder / "model.pte").write_bytes((CASE / "model.pte").read_bytes())
    (folder / "uart.txt").write_text(log()[:2000])
    with pytest.raises(InputError, match=r"uart\.txt.*line 6"):
        db.load(folder)
