"""The events of Neutron, VGF and Ethos-U, made to the conventions of their runtimes' source."""

import io
import json
import zipfile
from dataclasses import replace

import pytest

from etdb.notes import collect_notes
from tests.support.exports import build
from tests.support.models import Mlp
from tests.support.recordings import inner, one_call, timed

START = 1_000_000


def means(db, by="op_type"):
    table = db.latency(by=by)
    return {name: time for name, time in zip(table[by], table.mean_ms, strict=True) if time}


def record_for(backend, event_map):
    """A real record of one delegate call, as if `backend` had taken it and filled its map."""
    out = io.BytesIO()
    entry = {"name": backend, "delegate_map": event_map}
    with (
        zipfile.ZipFile(io.BytesIO(build(Mlp).record)) as source,
        zipfile.ZipFile(out, "w") as target,
    ):
        for name in source.namelist():
            is_map = name == "delegate_map"
            target.writestr(
                name, json.dumps({"forward": {"0": entry}}) if is_map else source.read(name)
            )
    return out.getvalue()


def neutron_call():
    """Three kernels, and the dump, whose end is moved by the whole run's time."""
    times = [(500, 50_500, 9), (50_500, 150_500, 3), (150_500, 170_500, 5), (170_500, 1_100_000, 0)]
    return one_call(
        [
            replace(inner(number, start, end), delegate_debug_metadata=[code])
            for number, (start, end, code) in enumerate(times)
        ]
    )


def test_neutron_s_kernels_go_to_the_map_s_operators_and_its_dump_to_none(db):
    db.load(record_for("NeutronBackend", {0: [1, 2], 1: [3], 2: [], 3: []}), neutron_call())
    with collect_notes() as notes:
        assert means(db) == pytest.approx(
            {
                "(NeutronBackend profiling)": 0.83,
                "aten_linear_default": 0.1,
                "aten_linear_default + aten_relu_default": 0.05,
                "(NeutronBackend kernel 2)": 0.02,
            }
        )
    assert any("no part of inference" in text for text in notes)
    assert "unattributed_time" not in set(db.findings().kind)


def test_a_neutron_dump_alone_does_not_blame_the_profiling(db):
    db.load(neutron_call())
    assert means(db)["(delegate profiling)"] == pytest.approx(0.83)
    assert "(delegate kernel 1)" in db.findings().finding[0]


def test_neutron_without_profiling_says_how_to_get_it(db, caplog):
    db.load(record_for("NeutronBackend", None), one_call([]))
    assert means(db) == {"(NeutronBackend unattributed)": 1}
    assert "use_profiling" in caplog.text
    assert db.findings().fix[0].startswith("To time them, pass use_profiling=True")


def spans(make, *events):
    return [make(name, START + 1000 * start, START + 1000 * end) for name, start, end in events]


@pytest.mark.parametrize("with_record", [True, False])
def test_vgf_s_spans_count_once_and_its_copies_are_conversions(db, with_record):
    events = spans(
        inner,
        ("VGF_COPY_INPUTS", 10, 110),
        ("VGF_QUEUE_SUBMIT_AND_WAIT_FENCE", 120, 820),
        ("VGF_DISPATCH_AND_WAIT", 110, 830),
        ("VGF_COPY_OUTPUTS", 830, 880),
        ("VGF_EXECUTE", 5, 990),
    )
    db.load(one_call(events), *[record_for("VgfBackend", None)] * with_record)
    name = "VgfBackend" if with_record else "delegate"
    assert means(db) == pytest.approx(
        {
            f"({name} VGF_QUEUE_SUBMIT_AND_WAIT_FENCE)": 0.7,
            f"({name} conversions)": 0.15,
            f"({name} unattributed)": 0.15,
        }
    )


def test_ethos_u_s_call_is_split_into_copies_and_the_npu(db, caplog):
    events = spans(
        timed,
        ("+EthosUBackend::execute()handles.input.memcpy()", 10, 60),
        ("+EthosUBackend::execute()handles.input.memcpy()", 60, 110),
        ("+EthosUBackend::execute()NPU", 120, 920),
        ("EthosUBackend::execute()", 5, 990),
    )
    db.load(record_for("EthosUBackend", None), one_call(events))
    assert means(db) == pytest.approx(
        {
            "(EthosUBackend NPU)": 0.8,
            "(EthosUBackend conversions)": 0.1,
            "(EthosUBackend unattributed)": 0.1,
        }
    )
    assert "Vela's estimate gives them" in caplog.text
