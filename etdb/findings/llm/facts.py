"""What the rules about an LLM need to know of it."""

import json
from collections.abc import Collection
from functools import cached_property

import sqlalchemy as sa

from etdb.findings.finding import rows_in
from etdb.findings.llm.exporters import EXPORT_LLAMA, OPTIMUM, TRANSFORMERS, ExporterFixes
from etdb.findings.time import rows_by
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.queries.memory.kv_cache import read_kv_caches
from etdb.store import schema as s
from etdb.store.constant_methods import is_from_optimum, read_constants
from etdb.store.labels import MODULE, module_label
from etdb.store.rows import Row


class LlmFacts:
    def __init__(self, overview: Overview) -> None:
        self.overview = overview
        self._connection = overview.connection
        self._of_model = s.method.c.model_id == overview.model_id
        #: The rows of `etdb llm`, decode first. Empty without a run that has phases.
        self.phases = rows_in(overview.llm())
        self.constants = read_constants(self._connection, overview.model_id)
        self.caches = read_kv_caches(self._connection, overview.model_id)
        self.is_llm = bool(self.phases or self.caches or "use_kv_cache" in self.constants)

    def phase(self, name: str) -> Cells | None:
        """Return the phase's row of `etdb llm`; of several methods, that with the most tokens."""
        rows = (row for row in self.phases if row["phase"] == name)
        return max(rows, key=lambda row: row["tokens"] or 0, default=None)

    def layers(self, phase: str, modules: Collection[str]) -> list[Cells]:
        """Return the latency rows of these folded modules in a phase, slowest first."""
        return [row for row in self._timed_layers(phase) if row["module"] in modules]

    def has_layer_times(self, phase: str) -> bool:
        return bool(self._timed_layers(phase))

    def _timed_layers(self, phase: str) -> list[Cells]:
        whole = self.phase(phase)
        rows = rows_by(self.overview, "module", whole) if whole and whole["calls"] else []
        return [row for row in rows if row["_kind"] == MODULE]

    @cached_property
    def exporter(self) -> ExporterFixes:
        """The exporter that left its traces in the files, and otherwise ExecuTorch's own."""
        if is_from_optimum(self.constants):
            return OPTIMUM
        files = {(row.file or "").replace("\\", "/") for row in self.operators}
        is_theirs = any("transformers/models/" in file for file in files)
        return TRANSFORMERS if is_theirs else EXPORT_LLAMA

    @cached_property
    def operators(self) -> list[Row]:
        """The linked graphs' operators, each with the shape of its first result."""
        o, v = s.operator.c, s.value.c
        query = (
            sa.select(sa.func.coalesce(o.wrapped_op, o.op).label("op"), o.module, o.precision)
            .add_columns(v.shape, s.source.c.file)
            .select_from(s.method.join(s.stage).join(s.operator).outerjoin(s.source))
            .outerjoin(s.value, (v.operator_id == o.id) & (v.position == 0))
            .where(self._of_model, s.stage.c.is_linked)
        )
        return list(self._connection.execute(query))

    def folded(self, operator: Row) -> str:
        return module_label(self.overview.folding.fold(operator.module))

    @cached_property
    def calls(self) -> set[str]:
        """What the graphs and the program call, named alike: `llama.custom_sdpa.out`."""
        query = sa.select(s.instruction.c.kernel).join(s.method).where(self._of_model)
        kernels = filter(None, self._connection.scalars(query.distinct()))
        return {name.replace("::", ".") for name in kernels} | {row.op for row in self.operators}

    @cached_property
    def backends(self) -> set[str]:
        query = sa.select(s.delegate.c.backend).join(s.method).where(self._of_model)
        return set(self._connection.scalars(query.distinct()))

    def first_shapes(self, kind: str) -> dict[str, list[int]]:
        """Return the largest shape of each method's first `input` or `output`, from the program."""
        c = s.signature.c
        query = sa.select(s.method.c.name, c.shape).join(s.method).where(self._of_model)
        query = query.where(c.kind == kind, c.position == 0, c.shape.is_not(None))
        return {name: json.loads(shape) for name, shape in self._connection.execute(query)}


def share_of(rows: list[Cells]) -> float:
    """Add up the rows' shares of their phase. They are medians, which can add up to more."""
    return min(100.0, sum(row["typical_share_pct"] or 0.0 for row in rows))
