"""Build runner.cpp with g++, against the headers and libraries in ExecuTorch's wheel."""

import subprocess
import tempfile
from importlib.metadata import distribution
from pathlib import Path

from tests.support.cache import on_disk

_WHEEL = Path(distribution("executorch").locate_file("executorch"))
LIBRARY_FOLDER = _WHEEL / "lib"
_SOURCE = Path(__file__).with_name("runner.cpp").read_text(encoding="utf-8")
_COMPILE = (
    *("g++", "-std=c++17", "-c", "-DC10_USING_CUSTOM_GENERATED_MACROS"),
    f"-I{_WHEEL}/include",
    f"-I{_WHEEL}/include/executorch/runtime/core/portable_type/c10",
)
#: By CMake target. The wheel has the portable kernels only within the optimized library.
_SHARED = {
    "portable_ops_lib": "-lexecutorch_kernels_optimized",
    "quantized_ops_lib": "-lexecutorch_kernels_quantized",
    "xnnpack_backend": "-lexecutorch_backend_xnnpack",
    "openvino_backend": "-lexecutorch_backend_openvino",
}


def shared(*targets, flag="--no-as-needed"):
    """Return the linker's arguments for libraries of the wheel."""
    return (f"-Wl,--push-state,{flag}", *(_SHARED[each] for each in targets), "-Wl,--pop-state")


def static(registration, flag="--whole-archive"):
    """Return the linker's arguments for an archive of one statement that registers something."""
    return (f"-Wl,--push-state,{flag}", _compile(_SOURCE, registration), "-Wl,--pop-state")


def runner(libraries):
    """Return the executable. As on Ubuntu, a library that nothing calls is dropped by default."""
    return _link(_compile(_SOURCE), libraries)


@on_disk
def _compile(source, registration=None):
    """Return an archive."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "runner.cpp").write_text(source, encoding="utf-8")
        defines = [f"-DREGISTRATION={registration}"] if registration else []
        subprocess.run([*_COMPILE, *defines, "runner.cpp"], cwd=folder, check=True)
        subprocess.run(["ar", "rcsD", "runner.a", "runner.o"], cwd=folder, check=True)
        return Path(folder, "runner.a").read_bytes()


@on_disk
def _link(main, libraries):
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", "-s", "-o", "runner", f"-L{LIBRARY_FOLDER}", "-Wl,--as-needed"]
        for number, argument in enumerate((main, *libraries)):
            if isinstance(argument, bytes):
                Path(folder, f"{number}.a").write_bytes(argument)
            command.append(f"{number}.a" if isinstance(argument, bytes) else argument)
        subprocess.run([*command, "-lexecutorch_etdump", "-lexecutorch"], cwd=folder, check=True)
        return Path(folder, "runner").read_bytes()
