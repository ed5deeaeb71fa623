"""What each backend says that it allocates."""

import struct

import pytest

from etdb.ingest.backends import backend_named
from etdb.ingest.backends.xnnpack.workspace import WorkspaceBlock, planned_size
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.program.reader import read_program
from tests.support.cases import DATA


def span(data):
    return Span(data, 0, len(data))


def delegates(case):
    program = read_program(span((DATA / case / "model.pte").read_bytes()))
    return [delegate for method in program.methods for delegate in method.delegates]


def uses(backend, blob, **specs):
    return {use.kind: use.size_bytes for use in backend_named(backend).memory(specs, blob)}


def test_the_planner_reuses_gaps_but_cannot_move_a_block():
    assert (
        planned_size([WorkspaceBlock(64, 0, 1), WorkspaceBlock(32, 1, 2), WorkspaceBlock(64, 2, 3)])
        == 96
    )
    # At most 80 bytes are live, but the two largest blocks leave the third no gap.
    assert (
        planned_size(
            [
                WorkspaceBlock(48, 0, 1),
                WorkspaceBlock(40, 3, 4),
                WorkspaceBlock(32, 1, 2),
                WorkspaceBlock(24, 2, 3),
            ]
        )
        == 104
    )


def test_a_huge_graph_gets_its_live_peak():
    assert planned_size([WorkspaceBlock(16, node, node + 1) for node in range(5000)]) == 32


@pytest.mark.parametrize("case", sorted(p.name for p in (DATA / "backends/xnnpack_arm").iterdir()))
def test_xnnpack_s_packed_weights_are_no_smaller_than_the_stored(case):
    for delegate in delegates(f"backends/xnnpack_arm/{case}"):
        constants = backend_named(delegate.backend).constants(delegate.blob)
        filters = [delegate.named_data[c.data].size for c in constants if c.role == "filter"]
        assert uses(delegate.backend, delegate.blob).get("packed weights", 0) >= sum(filters)


@pytest.mark.parametrize(
    ("mode", "fast"),
    [
        (b"Shared_Sram", {}),
        (b"Dedicated_Sram_384KB", {"fast scratch": 384 * 1024}),
        (b"Dedicated_Sram", {"fast scratch": None}),
    ],
)
def test_ethos_u_has_a_cache_in_a_dedicated_mode(mode, fast):
    blob = delegates("arm_cnn_u55")[0].blob
    scratch = {"scratch": backend_named("EthosUBackend").scratch_bytes(blob)}
    assert uses("EthosUBackend", blob, compile_flags=b"--memory-mode=" + mode) == scratch | fast


def neutron_blob(channels_last=0, version=1):
    """One input and one output, in the layout that Neutron's runtime reads."""
    header = bytes([1, 1, 1, channels_last, 0, 0, 0, version]).ljust(16, b"\0")
    return span(header + struct.pack("<10I", 0x64434D6E, *[0] * 8, 5120))


def test_neutron_states_its_scratch_but_not_its_copies():
    assert uses("NeutronBackend", neutron_blob()) == {"scratch": 5120}
    assert uses("NeutronBackend", neutron_blob(1)) == {"scratch": 5120, "layout copies": None}
    for damaged in (neutron_blob(version=9), span(b"\1"), span(bytes(64))):
        with pytest.raises(FormatError):
            uses("NeutronBackend", damaged)
