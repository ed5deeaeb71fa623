"""Write etdb/values/libraries/kernels.txt from the installed ExecuTorch.

Run it after changing the pinned release. It reads the runtime's registry, and the YAML files from
which a build generates its own. Give a path to write there instead.
"""

import sys
import textwrap
from collections import defaultdict
from importlib import import_module
from importlib.metadata import distribution, version
from pathlib import Path

import yaml

from etdb.values import libraries

HEADING = """\
# Written by scripts/kernel_list.py. After the release, a line is a library's CMake target, a
# namespace, and kernels of that namespace. A kernel is under the first library that has it.
"""
#: The runtime's own kernels, apart from those in the namespace executorch_prim.
ATEN_PRIMITIVES = ("aten::sym_", "aten::_local_scalar_dense")
#: torchao's operators, each with its widest weights. Only an Arm build has them, so they are not
#: read from the wheel, but are those of torchao/csrc/cpu/shared_kernels.
TORCHAO_OPERATORS = {
    "_embedding_{}bit": 8,
    "_shared_embedding_{}bit": 8,
    "_linear_8bit_act_{}bit_weight": 8,
    "_linear_groupwise_{}bit_weight_with_lut": 4,
}


def declared(*patterns: str) -> set[str]:
    """Return the kernels in the wheel's YAML files."""
    root = Path(str(distribution("executorch").locate_file("executorch")))
    files = [file for pattern in patterns for file in root.glob(pattern)]
    entries = [entry for file in files for entry in yaml.safe_load(file.read_text())]
    names = {(entry.get("op") or entry["func"]).partition("(")[0] for entry in entries}
    return {name if "::" in name else f"aten::{name}" for name in names}


def registered() -> set[str]:
    from executorch.extension.pybindings import portable_lib

    return set(portable_lib._get_operator_names())


def starting(names: set[str], *prefixes: str) -> set[str]:
    return {name for name in names if name.startswith(prefixes)}


def kernels_by_library() -> dict[str, set[str]]:
    built_in = registered()  # The wheel's runtime has the optimized library.
    primitives = starting(built_in, "executorch_prim::", *ATEN_PRIMITIVES)
    portable = declared("kernels/portable/functions.yaml")
    import_module("executorch.extension.llm.custom_ops.custom_ops")
    return {
        libraries.RUNTIME: primitives,
        libraries.PORTABLE: portable,
        libraries.OPTIMIZED: built_in - primitives - portable,
        libraries.QUANTIZED: declared("kernels/quantized/quantized.yaml"),
        # The Python extension adds preprocess::tile_crop, which the CMake target lacks.
        libraries.LLM: starting(registered(), "llama::"),
        libraries.TORCHAO: {
            f"torchao::{name.format(bits)}.out"
            for name, widest in TORCHAO_OPERATORS.items()
            for bits in range(1, widest + 1)
        },
        libraries.CORTEX_M: declared("backends/cortex_m/ops/operators.yaml"),
        libraries.CADENCE: starting(declared("backends/cadence/aot/functions*.yaml"), "cadence::"),
    }


def kernel_list() -> str:
    lines = [f"release {version('executorch').partition('+')[0]}"]
    for library, kernels in kernels_by_library().items():
        namespaces = defaultdict(list)
        for kernel in sorted(kernels):
            namespace, _, name = kernel.partition("::")
            namespaces[namespace].append(name)
        for namespace, names in namespaces.items():
            start = f"{library} {namespace} "
            lines += textwrap.wrap(
                " ".join(names),
                100,
                initial_indent=start,
                subsequent_indent=start,
                break_long_words=False,
            )
    return HEADING + "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1] if sys.argv[1:] else libraries.KERNEL_LIST).write_text(kernel_list())
