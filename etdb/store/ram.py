"""How a program's RAM is stored: each part's kind, basis and lifetime, and the measured peak."""

#: How a part's size is known.
STATED, ESTIMATED, MEASURED, UNKNOWN = "stated", "estimated", "measured", "unknown"

#: Kinds of part that more than one layer refers to. A backend may add its own.
ARENAS, WORKSPACE, PACKED, LOADING = "arenas", "workspace", "packed weights", "loading"
SCRATCH = "scratch"
#: Those that kernels read. They have 0 bytes only if the program is assumed to stay in flash.
WEIGHTS = "weights"

# A delegate's memory has one of these lifetimes.
#: From its initialisation on.
KEPT = "kept"
#: From its first call on.
RUNNING = "running"
#: During a call, in one block that all the backend's delegates share.
SHARED = "shared"
#: As `SHARED`, in a block that is replaced when a delegate needs more. Both exist for a moment.
GROWING = "growing"
#: Only while it is initialised.
WHILE_LOADING = "loading"

#: The `run_counter` row in which `etdb run` stores the peak RAM that it measured.
PEAK_ORIGIN, PEAK_NAME = "etdb run", "peak_ram"
#: The noise of that measurement: small blocks can fit in pages that are resident already. A peak
#: that exceeds the estimate by no more counts as equal to it, in memory_part.sql and build_run.sql
#: too.
PEAK_RESOLUTION_BYTES = 1_000_000
