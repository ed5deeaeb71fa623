"""Sort a partitioner's refusals into causes, and say what to change about each."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

#: The first that matches is a logged reason's cause. Any other reason is about an argument.
_LOGGED_CAUSES = {
    "fallback": "only ops which are removed|of non compatible linear",
    "option": "(allow|block)list|skip_\\w+_(set|delegation)|contains bool|not enabled precision",
    "not_quantized": "not (marked as )?quantized|had fp dtype|to have a dequantized|be dequant",
    "dtype": r"dtype|int64|fp16|bool|Had torch\.|Casting",
    "type": (
        "no operator impl|not supported (by CoreML$|on U55)|No node visitor|implemented yet"
        "|Not incl"
    ),
    "dynamic_shape": "[Ss]ymbolic|dynamic (shape|output)|invalid shape|single inferred",
    "rank": "rank|high dim",
}


class Refusal(NamedTuple):
    """An operator that stayed on the CPU for a reason of its own."""

    op: str  # Its base name, such as native_layer_norm.
    call: str  # The call that it was made from, such as layer_norm; or else `op`.
    cause: str | None  # As in the column `cause_kind`.
    reason: str  # Logged or inferred; empty if unknown.
    dtypes: frozenset[str]


class Remedy(NamedTuple):
    """A fix, and the refusals that it is for. Each condition that is given must hold."""

    #: Sentences, in which {call} and {backend} are filled in.
    fix: str
    #: Base names of operators or calls, spaced.
    ops: str = ""
    #: Causes, spaced. `unknown` stands for none.
    causes: str = ""
    #: A pattern to find in the reason.
    reason: str = ""
    #: Dtypes, spaced, of which the operator has one.
    dtypes: str = ""

    def fits(self, refusal: Refusal) -> bool:
        conditions = (
            (self.ops, {refusal.op, refusal.call}),
            (self.causes, {refusal.cause or "unknown"}),
            (self.dtypes, refusal.dtypes),
        )
        holds = all(not wanted or own.intersection(wanted.split()) for wanted, own in conditions)
        return holds and re.search(self.reason, refusal.reason) is not None


#: It comes first, as no other change helps an operator that the partitioner never saw.
_IN_A_BRANCH = Remedy(
    "Move `{call}` out of its branch or loop, where {backend} takes nothing.",
    reason="does not look inside control flow",
)
#: For operators and causes that are the same on any backend.
_BY_OPERATOR = (
    Remedy(
        "If the application can pass and take integers, export with "
        "`ExecutorchBackendConfig(passes=[QuantizeInputs(edge, [0]), QuantizeOutputs(edge, [0])])`,"
        " from `executorch.exir.passes.quantize_io_pass`, listing each input and output.",
        causes="boundary",
    ),
    Remedy(
        "Give `{call}` a kernel that takes and returns the tensors as they are quantized.",
        causes="custom",
    ),
    Remedy("Call `model.eval()` before the export.", ops="native_dropout"),
    Remedy(
        "A weight norm reads only parameters, so fold it with "
        "`executorch.exir.passes.constant_prop_pass` before the lowering.",
        ops="_weight_norm",
    ),
    Remedy(
        "Decide a condition before the export where you can, replace a `map` with one call on the "
        "whole batch, and write a `scan` or `while_loop` of a few fixed steps as a Python loop.",
        ops="cond map_impl scan while_loop",
    ),
    Remedy(
        "Export with example inputs in the layout that the next operator takes, such as "
        "`x.to(memory_format=torch.channels_last)`, and drop any `.contiguous()` or `.clone()`. "
        "The application must then pass its inputs in that layout.",
        ops="_clone_dim_order",
        causes="type argument unknown",
    ),
)
_BY_CAUSE = (
    Remedy(
        "Make the weight of `{call}` a constant. If it is computed from parameters, as by "
        "`weight_norm`, fold that with `executorch.exir.passes.constant_prop_pass` first.",
        reason="weight is no constant|to be a static param|weight must be a parameter",
    ),
    Remedy(
        "Keep the tensors of `{call}` in float32: remove any `.double()`, and convert what comes "
        "from numpy with `.float()`.",
        causes="dtype",
        dtypes="float64",
    ),
    Remedy(
        "Quantize `{call}`: give its module a configuration with `quantizer.set_global` or "
        "`set_module_name`, before `prepare_pt2e`. If it has one, the quantizer has no rule for "
        "this operator, so replace it.",
        causes="not_quantized",
    ),
    Remedy(
        "Give `{call}` int32 tensors, with `.to(torch.int32)` where they are made, or compute it "
        "before the export and keep the result in a buffer.",
        causes="dtype",
        dtypes="int64",
    ),
    Remedy(
        "Give `{call}` tensors of a dtype that {backend} takes, by converting the model or its "
        "inputs with `.to(dtype)` before the export.",
        causes="dtype",
    ),
    Remedy(
        "Make the shapes that reach `{call}` static: drop that dimension from `dynamic_shapes`, "
        "and pad the input or export a method for each size.",
        causes="dynamic_shape",
    ),
    Remedy(
        "Reshape the input of `{call}` to four dimensions with `view`, and its result back.",
        causes="rank",
    ),
    Remedy("Remove the partitioner's option that excludes `{call}`.", causes="option"),
    Remedy(
        "Call `{call}` with arguments that {backend} takes, or write it with other operators.",
        causes="argument",
    ),
    Remedy(
        "Replace `{call}` with operators that {backend} supports. If there are none, move it "
        "before or after the exported model, so that the rest stays in one piece.",
        causes="type",
    ),
)
_ASK_THE_LOG = (
    "Load the ETRecord with the reasons from `etdb.collect_reasons()`, to see why {backend} "
    "refused `{call}`. Change what they name, or replace the call."
)
#: For where the partitioner's reasons are not loaded, and would say more.
_WITHOUT_A_LOG = (
    Remedy(_ASK_THE_LOG, causes="unknown"),
    Remedy(_ASK_THE_LOG, causes="argument", reason="^inferred: .*(only with some|refused the)"),
)
_LAST_RESORT = "Replace `{call}` with operators that {backend} takes, or move it out of the model."


@lru_cache(maxsize=1024)
def logged_cause(reason: str) -> str:
    """Return the cause of a logged reason, or of the most telling of several that were joined.

    One partitioner's option may exclude an operator only to leave it to the next.
    """
    causes = [
        next((c for c, words in _LOGGED_CAUSES.items() if re.search(words, part)), "argument")
        for part in reason.split("; ")
    ]
    return next((cause for cause in causes if cause != "option"), "option")


def fix_for(refusal: Refusal, remedies: Iterable[Remedy], backend: str, lacks_log: bool) -> str:
    """Return the first of a backend's remedies that fits, or else one that suits any backend.

    `lacks_log` is whether its partitioner has a log that etdb reads, and that is not loaded.
    """
    known = (_IN_A_BRANCH, *remedies, *_BY_OPERATOR, *_WITHOUT_A_LOG * lacks_log, *_BY_CAUSE)
    fix = next((remedy.fix for remedy in known if remedy.fits(refusal)), _LAST_RESORT)
    return fix.replace("{backend}", backend).replace("{call}", refusal.call)
