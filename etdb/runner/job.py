"""The files and constants that `etdb run` shares with its child process. This imports nothing."""

SPEC, RESULT = "spec.json", "result.json"
PEAK = "peak.json"  # Written after the result, which stands if the measuring fails.
PROGRAM, DATA = "program.pte", "data.ptd"
DATA_PARTS = "data-*.ptd"  # The model's own files, numbered.
TENSORS = "tensors.bin"  # The elements of the tensors that the result describes.
DUMP, BUFFER = "host.etdp", "host.debug.bin"

TOSA = "TOSABackend"
NO_TRACER = (
    "the installed ExecuTorch wheel has no event tracer, so it records nothing. "
    "Install executorch 1.5.1 or later"
)
