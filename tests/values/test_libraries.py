import subprocess
import sys
from importlib.metadata import distribution, version

import pytest

from etdb.ingest.backends.libraries import BACKEND_LIBRARIES
from etdb.values import libraries
from tests.support.imports import ROOT


def test_a_kernel_is_standard_missing_unlisted_or_custom():
    kernels = ["aten::add.out", "aten::add", "cortex_m::later.out", "mine::add.out"]
    assert list(map(libraries.kernel_availability, kernels)) == [
        "standard",
        "missing",
        "unlisted",
        "custom",
    ]


def test_the_optimized_library_replaces_the_portable_one():
    kernels = ["aten::sin.out", "aten::sym_size.int"]
    assert list(libraries.libraries_to_link(kernels).values()) == ["portable_ops_lib", "executorch"]
    linked = libraries.libraries_to_link([*kernels, "aten::linear.out"])
    assert set(linked.values()) == {"optimized_native_cpu_ops_lib", "executorch"}


@pytest.mark.slow
def test_the_list_agrees_with_the_registry_of_the_runtime():
    import executorch.extension.llm.custom_ops.custom_ops
    import executorch.kernels.quantized  # noqa: F401
    from executorch.extension.pybindings import portable_lib

    elsewhere = (libraries.TORCHAO, libraries.CORTEX_M, libraries.CADENCE)
    listed = {k for k, library in libraries.kernel_libraries().items() if library not in elsewhere}
    # No CMake target has this one; only the Python extension does.
    assert set(portable_lib._get_operator_names()) - {"preprocess::tile_crop.out"} == listed
    assert set(portable_lib._get_registered_backend_names()) <= BACKEND_LIBRARIES.keys()
    assert libraries.listed_release() == version("executorch").partition("+")[0]


def test_torchao_defines_the_shapes_of_its_listed_kernels():
    source = distribution("torchao").locate_file("torchao/csrc_meta_ops.py").read_text()
    kernels = [k for k, lib in libraries.kernel_libraries().items() if lib == libraries.TORCHAO]
    names = [kernel.removeprefix("torchao::").removesuffix(".out") for kernel in kernels]
    families = [name.replace("1bit", "{weight_nbit}bit") for name in names if "1bit" in name]
    assert len(families) == source.count("@impl(")
    assert all(f'"{family}"' in source for family in families)


@pytest.mark.exhaustive
def test_the_script_writes_the_list_that_is_checked_in(tmp_path):
    script, written = ROOT / "scripts" / "kernel_list.py", tmp_path / "kernels.txt"
    subprocess.run([sys.executable, script, written], check=True, capture_output=True)
    assert written.read_text() == libraries.KERNEL_LIST.read_text()
