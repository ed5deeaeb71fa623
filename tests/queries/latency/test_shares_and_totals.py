"""The figures that stand beside a median: its share, a module's total and the timer's step."""

import pytest

import etdb
from etdb.errors import UsageError
from etdb.output.readable import readable_columns
from etdb.output.times import times_for_people
from etdb.store import schema as s
from tests.support.cases import DATA
from tests.support.command_line import run as run
from tests.support.dumps import block, dump_of, timed
from tests.support.retimed import retimed

CASE = DATA / "cnn_xnnpack"


def shown(frame):
    """Return the cells that people see, by the first column and then by heading."""
    columns = readable_columns(times_for_people(frame))
    rows = zip(*(column.cells for column in columns), strict=True)
    return {row[0]: dict(zip((c.name for c in columns), row, strict=True)) for row in rows}


def kernels(*iterations):
    """Return a dump in which the kernels k0, k1... take these ticks in each iteration."""
    blocks = []
    for durations in iterations:
        events, clock = [], 0
        for position, ticks in enumerate(durations):
            for name in f"native_call_k{position}.out", "OPERATOR_CALL":
                events.append(timed(name, clock, clock + ticks, position))
            clock += ticks
        blocks.append(block([*events, timed("Method::execute", 0, clock)]))
    return dump_of(*blocks)


def test_one_slow_iteration_does_not_move_the_typical_share(db):
    db.load(kernels(*[(990, 10)] * 9, (990, 90_010)), model="m", method="forward")
    cheap = db.latency(by="instruction").set_index("instruction").loc[1]
    assert cheap.share_pct == pytest.approx(90.1)
    assert cheap.typical_share_pct == pytest.approx(1)
    row = shown(db.latency(by="instruction"))["1"]
    assert row["typical_share_pct"] == "1.0"
    assert "share_pct" not in row


def test_the_views_agree_with_the_commands(db):
    db.load(CASE)
    for by, columns in ("module", ["total_p50_ms"]), ("operator", []), ("op_type", []):
        stored = db.sql("SELECT * FROM latency WHERE grouped_by = :by", {"by": by})
        answer = db.latency(by=by).set_index(by).loc[stored.name]
        for column in ["typical_share_pct", *columns]:
            known = stored[column].notna().to_numpy()
            assert known.sum() > 3
            assert list(stored[column][known]) == pytest.approx(list(answer[column][known]))
    [fallback] = db.fallbacks().itertuples()
    operators = db.sql("SELECT * FROM operator_latency").set_index("operator")
    share = 100 * fallback.p50_ms / db.latency(by="method").p50_ms[0]
    assert fallback.typical_share_pct == pytest.approx(share)
    assert operators.typical_share_pct[fallback.operator] == pytest.approx(share)


def test_the_views_number_iterations_as_the_commands_do(db):
    db.load(DATA / "multi_method")
    db.load(CASE)
    rows = db.sql("SELECT * FROM event_sample WHERE model = 'multi_method'")
    assert rows.iteration_number[rows.kind == "load"].isna().all()
    stored = rows[rows.kind == "method"].set_index(["method", "iteration_number"]).duration_ms
    answer = db.latency("multi_method", by="iteration").set_index(["method", "iteration"]).p50_ms
    assert stored.to_dict() == pytest.approx(answer.to_dict())


def test_iterations_picks_the_same_ones_in_every_grouping(db):
    db.load(CASE)
    times = db.latency(by="iteration").set_index("iteration").p50_ms[[3, 5, 6]]
    assert sorted(db.latency(by="iteration", iterations="3,5-6").iteration) == [3, 5, 6]
    assert db.latency(by="module", iterations=[3, 5, 6]).mean_ms.sum() == pytest.approx(
        times.mean()
    )
    events = db.latency(by="event", iterations="3,5-6").set_index("name")
    assert events.p50_ms["Method::execute"] == pytest.approx(times.median())
    with pytest.raises(UsageError, match='iterations="20-" leaves none of 20 iterations'):
        db.fallbacks(iterations="20-")


def test_a_parent_s_total_holds_its_submodules_time(db):
    db.load(CASE)
    table = db.latency(by="module", iterations=0)
    modules = table.set_index("module")
    inside = modules.p50_ms[modules.index.str.startswith("blocks.0.")].sum()
    parent = modules.loc["blocks.0"]
    assert inside > parent.p50_ms
    assert parent.total_p50_ms == pytest.approx(parent.p50_ms + inside)
    assert float(shown(table)["blocks.0"]["total_time_ms"]) == pytest.approx(parent.total_p50_ms)


def test_stored_totals_equal_those_from_the_samples(db):
    db.load(CASE)
    stored, measured = (
        db.latency(by="module", iterations=which).set_index("module").total_p50_ms.to_dict()
        for which in (None, "0-")
    )
    assert stored == pytest.approx(measured)
    merged = db.latency(by="module", depth=1).set_index("module")
    assert not merged.index.str.contains(".", regex=False).any()
    assert (merged.total_p50_ms >= merged.p50_ms).all()


def test_an_incomplete_total_is_shown_as_a_lower_bound(db):
    db.load(CASE)
    whole = db.latency(by="module", iterations=0).set_index("module")
    links = db.sql(
        "SELECT module, event_id, operator_id FROM event_operator"
        " JOIN operator ON operator.id = operator_id ORDER BY event_id"
    )
    first = links.groupby("module").first()
    with db._store.writing() as writer:  # One event now times operators of two modules.
        event, operator = first.event_id["blocks.0.expand.conv"], first.operator_id["stem.conv"]
        writer.add_keyed(s.event_operator, event_id=int(event), operator_id=int(operator))
    table = db.latency(by="module", iterations=0)
    parent = table.set_index("module").loc["blocks.0"]
    assert parent.total_is_lower_bound
    assert not whole.total_is_lower_bound.any()
    known = whole.total_p50_ms["blocks.0"] - whole.p50_ms["blocks.0.expand.conv"]
    assert parent.total_p50_ms == pytest.approx(known)
    assert float(shown(table)["blocks.0"]["total_time_ms"].split(">=")[1]) == pytest.approx(known)


def test_a_layer_below_the_timer_s_resolution_is_shown_so(run):
    db = etdb.connect("m.etdb")
    db.load(CASE)
    table = db.latency(by="module")
    row = table.set_index("module").loc["tail.expand.conv"]
    assert (row.p50_ms, row.resolution_ms) == (0, 0.001)
    cells = shown(table)["tail.expand.conv"]
    assert (cells["own_p50_ms"], cells["typical_share_pct"]) == ("<0.001", "-")
    printed = run("latency", "m.etdb", "--by", "module")
    assert "inside XNNPACK and cannot be tied to a layer: its timer rounds down" in printed.stderr
    assert "<0.001" in run("graph", "m.etdb", "--table", "summary").stdout
    assert "<" not in run("latency", "m.etdb", "--format", "csv").stdout


def test_rounding_is_not_blamed_for_more_than_it_can_lose(db, caplog):
    caplog.set_level("INFO", "etdb")
    db.load(CASE / "model.etrecord", CASE / "model.pte", retimed("cnn_xnnpack", (50, 50)))
    [row] = db.findings().query("kind == 'unattributed_time'").itertuples()
    assert "cannot be tied to a layer: most of it is the cost of calling" in row.finding
    assert "rounds down" not in caplog.text


@pytest.mark.parametrize(
    ("iterations", "bound"),
    [([(4000, 0), (6000, 0)], 0.002), ([(104, 0), (625, 0), (52, 0)], 0.000052)],
    ids=["a whole number of ticks", "19.2 MHz"],
)
def test_a_coarse_clock_s_step_is_worked_out_from_its_readings(db, iterations, bound):
    db.load(kernels(*iterations), model="m", method="forward")
    bounds = db.latency(by="instruction").set_index("instruction").resolution_ms
    assert bounds[1] == pytest.approx(bound)
    assert bounds.count() == 1


def test_medians_that_do_not_add_up_are_noted(run):
    etdb.connect("m.etdb").load(kernels((9, 1, 1), (1, 9, 1), (1, 1, 9)), model="m", method="f")
    assert "the shares of f add up to 27%" in run("latency", "m.etdb").stderr
    assert "add up" not in run("latency", "m.etdb", "--by", "method").stderr


def test_a_printed_table_by_module_has_the_median_share_total_and_spread(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    with etdb.connect("m.etdb") as db:
        db.load(CASE / "model.etrecord", CASE / "model.pte", retimed("cnn_xnnpack", (1, 1, 1)))
    header = run("latency", "m.etdb", "--by", "module").stdout.splitlines()[0].split()
    figures = ["own_p50_ms", "typical_share_pct", "total_p50_ms", "own_p10_ms", "own_p90_ms"]
    assert header == ["module", "method", "count", *figures]
    assert "own_max_ms" in run("latency", "m.etdb", "--by", "module", "--format", "markdown").stdout
