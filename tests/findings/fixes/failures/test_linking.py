"""The fixes for a runner that was linked with too few libraries, or too many."""

import re

from etdb.values.failures import FailureCause as Cause
from tests.findings.fixes.failures.cases import (
    INDICES,
    ON_DEVICE,
    VALUES,
    applies,
    doubled,
    lookup,
    quoted,
)
from tests.findings.fixes.failures.device import programs
from tests.findings.fixes.failures.device.application import PORTABLE
from tests.findings.fixes.failures.device.linking import shared, static
from tests.findings.fixes.failures.device.programs import export

pytestmark = ON_DEVICE


def shared_flag(fix):
    return re.search(r"`(\S+)` for a shared library", fix)[1]


@applies("standard_kernel")
def test_linking_a_library_of_kernels(device):
    fix = device.fails(lookup(), INDICES, link=()).fix
    library = quoted(fix)
    assert not device.run(lookup(), INDICES, link=shared(library, flag="--whole-archive"))
    device.works(lookup(), INDICES, link=shared(library, flag=shared_flag(fix)))


@applies("standard_backend")
def test_linking_a_backend(device):
    fix = device.fails(doubled(), VALUES).fix
    library = re.search(r"link `(\w+)`", fix)[1]
    device.works(doubled(), VALUES, link=shared(library, flag=shared_flag(fix)))


@applies("other_backend")
def test_linking_the_whole_archive_of_another_backend(device):
    build = programs.of_backend(doubled(), "OwnBackend")
    fix = device.fails(build, VALUES).fix
    assert fix.startswith("Link the library that registers OwnBackend")
    library = 'static auto status = register_backend({"OwnBackend", new Doubler})'
    assert not device.run(build, VALUES, link=static(library, flag="--no-whole-archive"))
    device.works(build, VALUES, link=static(library, flag=quoted(fix)))


@applies(Cause.UNAVAILABLE)
def test_exporting_for_a_backend_that_the_device_can_run(device):
    link = shared("openvino_backend", "xnnpack_backend")
    fix = device.fails(programs.of_backend(doubled(), "OpenvinoBackend"), VALUES, link=link).fix
    device.works(doubled(re.search("such as `(.+?)`", fix)[1]), VALUES, link=link)


@applies("other_kernel")
def test_registering_a_custom_kernel(device):
    build = export("torch.ops.own.lgamma(x)", "torch.ones(4)")
    registration = quoted(device.fails(build, VALUES).fix, "EXECUTORCH_LIBRARY")
    device.works(build, VALUES, link=static(registration), expected=VALUES.lgamma())


def test_registering_a_kernel_that_executorch_lacks(device):
    build = export("torch.lgamma(x)", "torch.ones(4)")
    registration = quoted(device.fails(build, VALUES).fix, "EXECUTORCH_LIBRARY")
    device.works(build, VALUES, link=static(registration))


@applies(Cause.REGISTERED_TWICE)
def test_linking_only_one_library_that_has_a_kernel(device):
    build = export("x.sin()", "torch.ones(4)")
    both = (*PORTABLE, *static('EXECUTORCH_LIBRARY(aten, "sin.out", your_function)'))
    assert device.fails(build, VALUES, link=both).fix.startswith("Link only one library")
    device.works(build, VALUES, link=PORTABLE)
