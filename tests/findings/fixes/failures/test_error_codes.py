"""The fixes for an error code alone, which is all that a runtime without logging gives."""

import torch

from tests.findings.fixes.failures.cases import (
    INDICES,
    ON_DEVICE,
    VALUES,
    applies,
    delegated_sum,
    doubled,
    lookup,
    quoted,
)
from tests.findings.fixes.failures.device import programs
from tests.findings.fixes.failures.device.linking import shared

pytestmark = ON_DEVICE


XNNPACK = shared("xnnpack_backend")


def listed_input(device, build):
    """Return zeros of the shape and dtype that `etdb list` shows."""
    [row] = device.db.models(device.model(build)).query("kind == 'input'").itertuples()
    return torch.zeros(eval(row.shape), dtype=getattr(torch, row.dtype))


def needed_libraries(device, build):
    return shared(*device.db.needs(device.model(build)).library.dropna().unique())


@applies(0x10)
def test_passing_the_listed_shape(device):
    assert "`etdb list`" in device.fails(lookup(), INDICES[:1], logging=0).fix
    device.works(lookup(), listed_input(device, lookup()))


@applies(0x12)
def test_passing_the_listed_dtype(device):
    assert "`etdb list`" in device.fails(lookup(), INDICES.int(), logging=0).fix
    device.works(lookup(), listed_input(device, lookup()))


@applies(0x14)
def test_linking_the_needed_kernels(device):
    assert "`etdb needs`" in device.fails(lookup(), INDICES, link=(), logging=0).fix
    device.works(lookup(), INDICES, link=needed_libraries(device, lookup()))


@applies(0x20)
def test_linking_the_needed_backends(device):
    assert "`etdb needs`" in device.fails(doubled(), VALUES, logging=0).fix
    device.works(doubled(), VALUES, link=needed_libraries(device, doubled()))


@applies(0x21)
def test_enlarging_the_pools(device):
    fix = device.fails(lookup(), INDICES, method_pool=64, arena=8, logging=0).fix
    assert quoted(fix, "etdb") == "etdb memory --by part"
    assert "leave a margin" in fix
    parts = device.db.memory(device.model(lookup()), by="part").set_index("part").bytes
    device.works(
        lookup(),
        INDICES,
        method_pool=2 * int(parts["runtime's tables"]),
        arena=int(parts["arenas"]),
    )


@applies(0x22)
def test_copying_the_file(device, tmp_path):
    path = tmp_path / "model.pte"
    assert device.fails(lookup(), INDICES, program=path, logging=0).fix.startswith("Copy the file")
    path.write_bytes(lookup().pte)
    device.works(lookup(), INDICES, program=path)


@applies(0x23)
def test_copying_the_file_again(device):
    fix = device.fails(lookup(), INDICES, program=lookup().pte[:200], logging=0).fix
    assert fix.startswith("Copy the file to the device again")
    device.works(lookup(), INDICES)


@applies(0x24)
def test_loading_the_weights_of_the_same_export(device):
    build, other = lookup(has_ptd=True), lookup(has_ptd=True, rows=6)
    fix = device.fails(build, INDICES, data=other.ptd, logging=0).fix
    assert fix.startswith("Load the .ptd of the same export")
    device.works(build, INDICES, data=build.ptd)


@applies(0x02)
def test_loading_the_weights_that_were_left_out(device):
    build = lookup(has_ptd=True)
    assert ".ptd" in device.fails(build, INDICES, logging=0).fix
    device.works(build, INDICES, data=build.ptd)


@applies(0x30)
def test_exporting_with_the_release_of_the_backend(device):
    later = programs.of_later_xnnpack_format(doubled())
    fix = device.fails(later, VALUES, link=XNNPACK, logging=0).fix
    assert fix.startswith("Export with the release")
    device.works(doubled(), VALUES, link=XNNPACK)


@applies("unexplained")
def test_loading_the_whole_log(device):
    call = (delegated_sum(), VALUES, VALUES[:3])
    bare = device.fails(*call, link=XNNPACK, logging=0)
    assert bare.fix.startswith("To learn more, load the whole log")
    assert "Propagating input shapes failed" in device.fails(*call, link=XNNPACK).finding
    device.works(delegated_sum(), VALUES, VALUES, link=XNNPACK)
