"""The files through which `etdb run` and its child process talk. This imports nothing."""

ORDER, RESULT = "order.json", "result.json"
PROGRAM, DATA = "program.pte", "data.ptd"
DUMP, BUFFER = "host.etdp", "host.debug.bin"

TOSA = "TOSABackend"
NO_TRACER = (
    "the installed ExecuTorch wheel has no event tracer, so it records nothing. "
    "Install executorch 1.5.1 or later"
)
