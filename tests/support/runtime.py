"""Run programs on ExecuTorch's real runtime. A call is a method's name and a tuple of inputs."""

import tempfile
from pathlib import Path

from executorch.runtime import Runtime


def profile(program, calls):
    """The ETDump of the calls."""
    return _execute(program, calls)[0]


def log_values(program, calls):
    """The ETDump of the calls, and its debug buffer."""
    return _execute(program, calls, debug_buffer_size=1 << 20)


def _execute(program, calls, **options):
    loaded = Runtime.get().load_program(program, enable_etdump=True, **options)
    methods = {name: loaded.load_method(name) for name in dict(calls)}
    for name, inputs in calls:
        methods[name].execute(inputs)
    with tempfile.TemporaryDirectory() as folder:
        dump, buffer = Path(folder, "run.etdp"), Path(folder, "debug.bin")
        loaded.write_etdump_result_to_file(str(dump), str(buffer))
        return dump.read_bytes(), buffer.read_bytes() if options else None
