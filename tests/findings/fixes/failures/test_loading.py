"""The fixes for a file that cannot be used, and for too small a pool."""

import re

import pytest

from etdb.values.failures import FailureCause as Cause
from etdb.values.failures import FailureKind as Kind
from tests.findings.fixes.failures.cases import INDICES, ON_DEVICE, VALUES, applies, doubled, lookup
from tests.findings.fixes.failures.device import programs
from tests.findings.fixes.failures.device.linking import shared
from tests.findings.fixes.failures.device.programs import export

pytestmark = ON_DEVICE


XNNPACK = shared("xnnpack_backend")


def least_bytes(fix):
    return int(re.search(r"at least ([\d,]+) byte", fix)[1].replace(",", ""))


@applies(Cause.METHOD_POOL)
def test_enlarging_the_method_allocator_until_no_request_fails(device):
    size = 400
    for _ in range(20):
        fix = device.fails(lookup(), INDICES, method_pool=size).fix
        assert re.search("Enlarge the method allocator.* Later requests may need more", fix)
        size += least_bytes(fix)
        if device.run(lookup(), INDICES, method_pool=size):
            break
    assert not device.run(lookup(), INDICES, method_pool=size - 1)
    device.works(lookup(), INDICES, method_pool=size)


@applies(Cause.METHOD_POOL)
def test_giving_the_method_allocator_the_estimate_and_a_margin(device):
    fix = device.fails(lookup(), INDICES, method_pool=64).fix
    assert re.search("`etdb memory --by part`.* leave a margin", fix)
    parts = device.db.memory(device.model(lookup()), by="part").set_index("part")
    device.works(lookup(), INDICES, method_pool=2 * int(parts.bytes["runtime's tables"]))


@applies(Cause.TEMP_POOL)
def test_giving_a_temp_allocator_of_the_size_that_is_named(device):
    build = export("x.topk(2).values", "torch.ones(4)")
    size = least_bytes(device.fails(build, VALUES, temp_pool=16).fix)
    assert not device.run(build, VALUES, temp_pool=size - 1)
    device.works(build, VALUES, temp_pool=size)


@applies(Cause.PLANNED_POOL)
def test_giving_each_arena_its_planned_size(device):
    found = device.fails(lookup(), INDICES, arena=8)
    assert "`MethodMeta::memory_planned_buffer_size(i)`" in found.fix
    device.works(lookup(), INDICES)  # The runner calls that, unless it is given a size.
    device.works(lookup(), INDICES, arena=int(re.search(r"plans (\d+) bytes", found.finding)[1]))


@applies(Cause.UNREADABLE)
def test_copying_the_file_to_the_device(device, tmp_path):
    path = tmp_path / "model.pte"
    assert device.fails(lookup(), INDICES, program=path).fix.startswith("Copy the file to the")
    path.write_bytes(lookup().pte)
    device.works(lookup(), INDICES, program=path)


@applies(Cause.DAMAGED)
@pytest.mark.parametrize("file", ["program", "data"])
def test_copying_again_a_file_that_was_cut_short(device, file):
    build = lookup(has_ptd=file == "data")
    files = {"program": build.pte} | ({"data": build.ptd} if build.ptd else {})
    cut = files | {file: files[file][: len(files[file]) // 2]}
    assert device.fails(build, INDICES, **cut).fix.startswith("Copy the file to the device again")
    device.works(build, INDICES, **files)


@applies(Cause.VERSION)
def test_exporting_with_the_release_of_the_runtime(device):
    found = device.fails(lookup(), INDICES, program=programs.of_later_format(lookup()).pte)
    assert found.fix.startswith("Export with the release of ExecuTorch that the device runs")
    device.works(lookup(), INDICES)


@applies(Kind.DELEGATE_INIT)
def test_exporting_with_the_release_of_the_backend(device):
    later = programs.with_later_xnnpack_node(doubled())
    found = device.fails(later, VALUES, link=XNNPACK)
    assert found.fix.startswith("Export with the release of ExecuTorch and of the backend's SDK")
    device.works(doubled(), VALUES, link=XNNPACK)


@applies(Cause.ALIGNMENT)
def test_aligning_the_buffer(device):
    fix = device.fails(lookup(), INDICES, alignment=8).fix
    device.works(lookup(), INDICES, alignment=int(re.search(r"alignas\((\d+)\)", fix)[1]))


@applies(Cause.NO_METHOD)
def test_calling_another_method_or_exporting_this_one(device):
    found = device.fails(lookup(), INDICES, method="encode")
    assert re.search("Call one of the program's methods.* a dict of programs", found.fix)
    device.works(lookup(), INDICES, method=re.search(r"It has (\w+)", found.finding)[1])
    device.works(lookup(method="encode"), INDICES, method="encode")


@applies(Cause.MISSING_DATA)
def test_passing_the_weights_as_the_named_data_map(device):
    build = lookup(has_ptd=True)
    assert "`named_data_map` of `Program::load_method`" in device.fails(build, INDICES).fix
    device.works(build, INDICES, data=build.ptd)


@applies(Cause.OTHER_DATA)
def test_using_the_weights_of_the_same_export(device):
    build, other = lookup(has_ptd=True), lookup(has_ptd=True, rows=6)
    assert "in the same export as the program" in device.fails(build, INDICES, data=other.ptd).fix
    device.works(build, INDICES, data=build.ptd)
