"""The results of a comparison, for a value, a node and a whole snapshot."""

from msgspec import Struct, field

from etdb.accuracy.compare.metrics import Metrics
from etdb.values.snapshots import CallNode, CallValue, Snapshot

# The modes.
REAL_DATA, CHECKSUM, SUMMARY = "real_data", "checksum", "summary"
# The verdicts.
AGREES, DIFFERS, NOT_COMPARED, UNMATCHED = "agrees", "differs", "not compared", "unmatched"


class ValueResult(Struct, eq=False):
    target: CallValue
    reference: CallValue | None
    verdict: str
    #: Relative L2 error. From statistics alone, a lower bound on it.
    error: float | None = None
    metrics: Metrics | None = None
    #: Why there are no metrics.
    note: str | None = None
    #: Elements were recorded, but cannot be read.
    is_missing: bool = False


class NodeResult(Struct, eq=False):
    target: CallNode
    reference: CallNode | None
    #: The verdict on its outputs, or for a collection, on its children.
    verdict: str = UNMATCHED
    values: list[ValueResult] = field(default_factory=list)
    precision_index: float | None = None
    worst_index_beneath: float | None = None
    overflow: str | None = None
    reference_overflow: str | None = None
    input_error: float | None = None
    output_error: float | None = None
    own_error: float | None = None

    @property
    def outputs(self) -> list[ValueResult]:
        return [value for value in self.values if value.target.role in ("output", "gradient")]


class Cause(Struct, frozen=True):
    """The first node whose output differs, and what already differed when it ran."""

    node: NodeResult
    output: ValueResult
    #: parameters, model inputs, inputs, neither, or unknown.
    origin: str
    #: The origin as a sentence, which names the values concerned.
    explanation: str


class StepResult(Struct, eq=False):
    """The comparison of one iteration on one rank."""

    target: Snapshot
    reference: Snapshot
    mode: str
    #: For each of the target's nodes, in order of completion.
    nodes: list[NodeResult]
    unmatched_references: list[CallNode]
    cause: Cause | None
    #: The reference is a test case's expected outputs, as no graph could be evaluated.
    is_against_expected: bool = False

    def cause_at(self, node: NodeResult) -> Cause | None:
        return self.cause if self.cause and self.cause.node is node else None
