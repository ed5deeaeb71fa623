"""What is fuzzed: for each parser, the project's own files and the mutator that suits them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import etdb
from etdb.ingest.importers.vela import files as vela
from tests.fuzz import mutators as m
from tests.support.cases import DATA

SAMPLE = Path(etdb.__file__).parent / "sample"
#: Kinds of file that tests/data lacks.
SEEDS = Path(__file__).parent / "seeds"


@dataclass(frozen=True)
class Target:
    kind: str  # As its importer or Vela's `kind_of` calls it, if either does.
    pattern: str  # Of its files, under `root`.
    mutate: Callable
    root: Path = DATA
    holds: bytes = b""  # Only the files that hold this are taken.

    @cached_property
    def files(self):
        return sorted(p for p in self.root.glob(self.pattern) if self.holds in p.read_bytes())


_GRAPHS = r"program(/\w+)?$|^(?!.*(_dict|_constants|_inputs)$).*/"
_PICKLES = r"_(state_dict|constants|inputs|outputs)$"
_JSON, _XNNPACK = rb'\{"[ -~]+\}', rb"[ -~]+ #\d+"
_MIL_LINE = rb"(?m)^ +(?:func|tensor|string|write_state)[ -~]+"
_RANK = "msprobe/*/target/step0/*"

TARGETS = {
    "record-zip": Target("etrecord", "*/model.etrecord", m.zip_listing),
    "record-graph": Target("etrecord", "*/model.etrecord", m.member(_GRAPHS)),
    "record-maps": Target("etrecord", "*/model.etrecord", m.member("_map$")),
    "record-pickles": Target("etrecord", "*/model.etrecord", m.member(_PICKLES)),
    "record-sample": Target("etrecord", "model.etrecord", m.member(""), SAMPLE),
    "pt2-zip": Target("pt2", "*/model.pt2", m.zip_listing),
    "pt2-graph": Target("pt2", "*/model.pt2", m.member(r"(model|program)\.json$")),
    "pt2-weights": Target("pt2", "*/model.pt2", m.member(r"_config\.json$|\.pt$")),
    "pte": Target("pte", "*/model.pte", m.binary),
    "pte-sample": Target("pte", "model.pte", m.binary, SAMPLE),
    "xnnpack-blob": Target("pte", "*/model.pte", m.words_after(b"XN0[01]", 1200), holds=b"XN0"),
    "tosa-blob": Target("pte", "arm_select_*/model.pte", m.words_after(b"TOSA(?![-B])", 1500)),
    "ethos-u-blob": Target("pte", "arm_cnn_u55/model.pte", m.words_after(b"vela_bin|COP1", 500)),
    "coreml-program": Target(
        "pte", "backends/coreml_builds/*/model.pte", m.words_after(rb"CoreML\d", 4000)
    ),
    "coreml-index": Target(
        "pte",
        "backends/coreml_builds/*/model.pte",
        m.words_after(b'"dnik"|CMJR|\xef\xbe\xad\xde', 100),
    ),
    "vulkan-blob": Target("pte", "backends/vulkan/*/model.pte", m.words_after(b"VH00", 4000)),
    "coreml-text": Target("pte", "coreml_compiled/model.pte", m.text_within(_MIL_LINE), SEEDS),
    "qnn-options": Target("pte", "backends/qnn/model.pte", m.binary),
    "neutron-blob": Target("pte", "neutron/model.pte", m.words_after(b"(?s).{16}nMCd", 60), SEEDS),
    "xnnpack-names": Target("etdump", "backends/xnnpack_arm/*/*.etdp", m.text_within(_XNNPACK)),
    "vulkan-names": Target("etdump", "backends/vulkan/*/run.etdp", m.text_within(_JSON)),
    "coreml-events": Target(
        "etdump", "backends/coreml*/**/values.etdp", m.text_within(rb"\w+:\w+|" + _JSON)
    ),
    "qnn-events": Target("etdump", "backends/qnn/values.etdp", m.text_within(rb"[ -~]{8,}")),
    "neutron-events": Target("etdump", "neutron/run.etdp", m.binary, SEEDS),
    "vgf-events": Target("etdump", "vgf/run.etdp", m.text_within(rb"VGF_\w+"), SEEDS),
    "ptd": Target("ptd", "*/model.ptd", m.words_after(b"FT01", 800)),
    "bundle": Target("bundle", "[!l]*/model.bpte", m.binary),
    "early-bundle": Target("bundle", "legacy_bundle_*/model.bpte", m.binary),
    "tosa": Target("tosa", "*/extra/arm/*.tosa", m.binary),
    "dump": Target("etdump", "*/run.etdp", m.binary),
    "dump-sample": Target("etdump", "run.etdp", m.binary, SAMPLE),
    "debug-buffer": Target("debug buffer", "*/run.debug.bin", m.raw),
    "console-text": Target("console_log", "*/console.log", m.text),
    "console-dump": Target("console_log", "*/console.log", m.logged_dump),
    "console-counters": Target("board_log", "backends/arm_runner/*.log", m.text),
    "failure-log": Target("failure_log", "failures/*/*.log", m.text),
    "c-array": Target("C array", "model_pte.h", m.text, SEEDS),
    "runner-log": Target("runner_log", "llm/extra/*.log", m.text),
    "partition-lines": Target("partition_log", "*/extra/*partition*", m.text),
    "partition-unnamed": Target("partition_log", "reasons/*/partitioner.log", m.text),
    "partition-table": Target("partition_log", "partition_report.txt", m.text, SEEDS),
    "vela-layers": Target(vela.LAYERS, "*/extra/vela_*/*_per-layer.csv", m.text),
    "vela-summary": Target(vela.SUMMARY, "*/extra/vela_*/*_summary_*.csv", m.text),
    "vela-xml": Target(vela.XML, "*/extra/vela_*/*_debug.xml", m.text),
    "vela-json": Target(vela.JSON, "*/extra/arm/debug.json", m.document),
    "msprobe-dump": Target("msprobe", f"{_RANK}/dump.json", m.document),
    "msprobe-construct": Target("msprobe", f"{_RANK}/construct.json", m.document),
    "msprobe-stack": Target("msprobe", f"{_RANK}/stack.json", m.document),
    "msprobe-tensor": Target("msprobe", f"{_RANK}/dump_tensor_data/*.pt", m.by_content),
    "mapping": Target("mapping", "msprobe/*/layer_mapping.yaml", m.text),
    "operator-list": Target("operator list", "operators/*", m.text, SEEDS),
    "prompt-ids": Target("prompt", "prompt.txt", m.text, SEEDS),
    "device-log": Target("device log", "failures/methods/*.log", m.text),
    "device-dump": Target("device log", "*/console.log", m.logged_dump),
    "device-output": Target("device output", "output-0.bin", m.raw, SEEDS),
    "recorded-export": Target("spool", "spool/*.export", m.json_lines, SEEDS),
    "recorded-lines": Target("spool", "spool/1.[!e]*", m.json_lines, SEEDS),
    "npy": Target("array", "input.npy", m.array, SEEDS),
    "npz": Target("array", "input.npz", m.by_content, SEEDS),
    "npz-zip": Target("array", "input.npz", m.zip_listing, SEEDS),
}
