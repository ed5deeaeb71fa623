"""Write what a program needs from the application: kernels, backends, and memory for its inputs."""

from collections import defaultdict

from etdb.ingest.backends.libraries import BACKEND_LIBRARIES, WITHOUT_RUNTIME
from etdb.ingest.records.program import Method, Program
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.values import libraries

_CHANNELS_LAST = ((0, 2, 3, 1), (0, 2, 3, 4, 1))


def write_needs(
    writer: Writer, program_id: int, program: Program, method_ids: dict[str, int]
) -> None:
    """Add a row for each kernel and each backend that a method calls."""
    steps = (step for method in program.methods for step in method.instructions)
    library_of = libraries.libraries_to_link({step.kernel for step in steps if step.kernel})
    for method in program.methods:
        for (kind, name), positions in _calls(method).items():
            if kind == "kernel":
                columns = _kernel_columns(name, library_of[name]) | _tensors(method, positions)
            else:
                columns = _backend_columns(name)
            writer.add(
                s.program_need,
                program_id=program_id,
                method_id=method_ids[method.name],
                kind=kind,
                name=name,
                call_count=len(positions),
                first_call=positions[0],
                library_release=libraries.listed_release(),
                **columns,
            )


def memory_columns(method: Method, index: int, kind: str) -> dict[str, str | None]:
    """Return the columns of `signature` that say how an input or output lies in memory."""
    if (tensor := method.tensors.get(index)) is None:
        return {"memory_layout": None, "memory_source": None}
    if tensor.arena is not None:
        source = "planned"
    elif tensor.data is not None or tensor.is_external:
        source = "constant"
    else:
        source = "input" if kind == "output" and index in method.inputs else "application"
    return {"memory_layout": _layout_name(tensor.dim_order), "memory_source": source}


def _calls(method: Method) -> dict[tuple[str, str], list[int]]:
    """Return the positions of the calls of each kernel and backend, by its kind and name."""
    calls = defaultdict(list)
    for position, step in enumerate(method.instructions):
        if step.kernel:
            calls["kernel", step.kernel].append(position)
        elif step.delegate is not None:
            calls["backend", method.delegates[step.delegate].backend].append(position)
    return calls


def _kernel_columns(kernel: str, library: str | None) -> dict[str, str | None]:
    return {
        "library": library,
        "build_option": libraries.BUILD_OPTIONS.get(library or ""),
        "availability": libraries.kernel_availability(kernel),
    }


def _backend_columns(backend: str) -> dict[str, str | None]:
    library, option = BACKEND_LIBRARIES.get(backend, (None, None))
    otherwise = libraries.MISSING if backend in WITHOUT_RUNTIME else libraries.UNLISTED
    availability = libraries.STANDARD if library else otherwise
    return {"library": library, "build_option": option, "availability": availability}


def _tensors(method: Method, positions: list[int]) -> dict[str, str | None]:
    """Return the columns that describe the tensors with which a kernel is called."""
    distinct = {}
    for position in positions:
        tensors = [method.tensors[i] for i in method.instructions[position].key_tensors]
        distinct[tuple([(t.dtype_number, t.dim_order) for t in tensors])] = tensors
    keys = (
        "|".join(f"{dtype};{','.join(map(str, order))}" for dtype, order in key) for key in distinct
    )
    used = [tensor for tensors in distinct.values() for tensor in tensors]
    return {
        "kernel_keys": " ".join(f"v1/{key}" for key in keys if key) or None,
        "dtypes": ", ".join(dict.fromkeys(tensor.dtype for tensor in used)) or None,
        "layouts": ", ".join(dict.fromkeys(_layout_name(t.dim_order) for t in used)) or None,
    }


def _layout_name(dim_order: tuple[int, ...]) -> str:
    if list(dim_order) == sorted(dim_order):
        return "contiguous"
    return "channels last" if dim_order in _CHANNELS_LAST else f"dim order {list(dim_order)}"
