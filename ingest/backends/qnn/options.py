"""Read the compile spec `qnn_compile_spec`, a flatbuffer of the options that the export gave."""

from collections.abc import Mapping
from typing import NamedTuple

from etdb.ingest.decoding.flatbuffer import I32, root_table
from etdb.ingest.decoding.span import FormatError, Span

CHIPS = {
    30: "SM8350",
    36: "SM8450",
    39: "SA8295",
    42: "SM8475",
    43: "SM8550",
    45: "SXR1230P",
    46: "SSG2115P",
    52: "SA8255",
    53: "SXR2230P",
    57: "SM8650",
    58: "SSG2125P",
    60: "SC8380XP",
    69: "SM8750",
    72: "SA8797",
    75: "SXR2330P",
    77: "QCS9100",
    87: "SM8850",
    93: "QCM6490",
    95: "SAR2230P",
    96: "SW6100",
    97: "SM8845",
}
PROCESSORS = {1: "GPU", 2: "HTP", 3: "DSP", 4: "LPAI"}
PROFILE_LEVELS = {0: "off", 1: "basic", 2: "detailed", 3: "optrace"}
#: The slot of the chip's table that describes a processor. Its first field is the version.
_VERSION_SLOTS = {"HTP": 1, "LPAI": 2}
_HIGHEST_LOG_LEVEL = 5


class Options(NamedTuple):
    chip: str
    processor: str  # What QNN calls its backend, with the version: HTP v75.
    profiling: str


def read_options(compile_specs: Mapping[str, bytes]) -> Options | None:
    """Return the options, or None if the spec is missing or damaged."""
    try:
        return _read(Span.of_bytes(compile_specs.get("qnn_compile_spec", b"")))
    except FormatError:
        return None


def _read(span: Span) -> Options:
    root = root_table(span)
    soc, backend = root.required(0, "its chip"), root.required(1, "its backend")
    chip, kind = soc.integer(0, I32), backend.integer(0, I32)
    processor = PROCESSORS.get(kind, f"backend {kind}")
    details = soc.table(_VERSION_SLOTS[processor]) if processor in _VERSION_SLOTS else None
    if version := details and details.integer(0, I32):
        processor += f" v{version}"
    # Up to ExecuTorch 1.0 a graph name in slot 2 moves the later fields along by one. Slot 3 is
    # then the offset of a string, which is higher than the log level that it otherwise holds.
    level = root.integer(7 if root.integer(3, I32) > _HIGHEST_LOG_LEVEL else 6, I32)
    return Options(
        CHIPS.get(chip, f"chip {chip}"), processor, PROFILE_LEVELS.get(level, f"level {level}")
    )
