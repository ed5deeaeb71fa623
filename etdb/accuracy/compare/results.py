"""The results of a comparison, for a value, a node and a whole snapshot."""

from msgspec import Struct, field

from etdb.accuracy.compare.metrics import Metrics
from etdb.values.snapshots import CallNode, CallValue, Snapshot

# The modes.
REAL_DATA, CHECKSUM, SUMMARY = "real_data", "checksum", "summary"
# The verdicts.
AGREES, DIFFERS, NOT_COMPARED, UNMATCHED = "agrees", "differs", "not compared", "unmatched"
# What a divergence is put down to: one layer, some layer of a region, error that builds up over
# many layers, or the model's inputs.
CAUSE, REGION, DRIFT, MODEL_INPUTS = "cause", "region", "drift", "model inputs"
#: The `origin` of a divergence that comes from a buffer whose start is not in the program.
LOST_START = "lost start"
#: The `blame` of a node in a region.
SUSPECT = "suspect"
#: The `note` of a value whose error cannot be measured for that reason.
NON_FINITE = "their infinities or NaNs differ"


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
    #: It is far off, and agrees only because its elements are smaller than the default `atol`.
    is_too_small: bool = False
    #: It differs even when the graph is given the device's own inputs.
    is_wrong_by_itself: bool = False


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

    @property
    def is_non_finite(self) -> bool:
        """Whether an output has a NaN or an infinity on one side only."""
        return self.verdict == DIFFERS and any(value.note == NON_FINITE for value in self.outputs)

    @property
    def is_compared(self) -> bool:
        return self.verdict in (AGREES, DIFFERS)


class Region(Struct, frozen=True):
    """A part of the model in which a difference arises, and inside which nothing was compared."""

    #: Such as "inside XnnpackBackend 0". Empty if the layers say it all.
    place: str
    #: In order. Empty if the files do not name them.
    layers: list[str]
    operator_count: int | None
    nodes: list[NodeResult]
    #: How to narrow it down.
    advice: str


class Divergence(Struct, frozen=True):
    """The output at which the two sides diverge, and what the evidence says is behind that."""

    node: NodeResult
    output: ValueResult
    #: parameters, model inputs, inputs, lost start, neither, or unknown.
    origin: str
    #: The origin as a sentence, which names the values concerned.
    explanation: str
    kind: str = CAUSE
    region: Region | None = None
    #: By what factor the error grows here, if that may be earlier error that is amplified.
    growth: float | None = None
    #: The layer at fault if the node has several operators, and the delegate that ran it.
    layer: str | None = None
    delegate: str | None = None
    #: It is drift, every call is right on its own inputs, and the method's outputs agree or
    #: differ only by amplified rounding.
    is_harmless: bool = False
    #: Where the contents of the mutable buffers that the layer reads came from.
    state: str = ""
    #: What to change, in sentences, if the origin says that.
    fix: str = ""


class Coverage(Struct, frozen=True):
    """How much of a model is such that a fault in it would reach a compared value."""

    unit: str  # operator, node or output
    checked: int
    #: A name for each one that is not checked, and the reason.
    gaps: list[str]
    why: str


class StepResult(Struct, eq=False):
    """The comparison of one iteration on one rank."""

    target: Snapshot
    reference: Snapshot
    mode: str
    #: For each of the target's nodes, in order of completion.
    nodes: list[NodeResult]
    unmatched_references: list[CallNode]
    divergence: Divergence | None
    coverage: Coverage
    #: The reference is a test case's expected outputs, as no graph could be evaluated.
    is_against_expected: bool = False
    is_tapped: bool = False
    #: For a call of an LLM, such as "decode at position 9".
    phase: str = ""
    #: The graph was evaluated with buffers that it keeps from call to call.
    has_state: bool = False
    #: The outputs' error, if they differ only as dynamic quantization amplified rounding.
    amplified_error: float | None = None
    #: What the reference took from the device and so did not check, each as a sentence.
    assumptions: list[str] = field(default_factory=list)

    @property
    def diverges(self) -> bool:
        return self.divergence is not None and not self.divergence.is_harmless

    @property
    def cause(self) -> Divergence | None:
        """The divergence, if one layer is known to be behind it."""
        return self.divergence if self.divergence and self.divergence.kind == CAUSE else None

    def divergence_at(self, node: NodeResult) -> Divergence | None:
        return self.divergence if self.divergence and self.divergence.node is node else None

    def blames(self) -> dict[NodeResult, str]:
        """Return the cause, each suspect, or the node at which drift passes the tolerance."""
        found = self.divergence
        if found and found.region:
            return dict.fromkeys(found.region.nodes, SUSPECT)
        return {found.node: found.kind} if found and found.kind != MODEL_INPUTS else {}


def uncompared_step(iteration: int, rank: int | None, method: str | None) -> StepResult:
    """Return the result of an iteration that has no partner in the reference."""
    empty = Snapshot(iteration, rank, CallNode("", "root"), [], method=method)
    return StepResult(empty, empty, SUMMARY, [], [], None, Coverage("node", 0, [], ""))
