"""Show what got slower or larger between two runs or builds.

BASE and NEW are each MODEL or MODEL@RUN. The table compares median times, largest slowdown first.
A summary follows, with the change in each method's total time, delegates and fallbacks.
An LLM's prefill and decode are compared apart, and runners' logs by their time a token.

--of size compares the files instead, and --of memory the RAM that `memory --by part` adds up. Their
rows are layers, largest change first, and add up to the change of the whole. They need no run.
"""

from etdb.questions import Question
from etdb.questions.options import (
    Option,
    choice_option,
    depth_option,
    fold_option,
    iterations_option,
    method_option,
    phase_option,
    warmup_option,
)

DIFF_BY = ("module", "op_type", "backend", "method")
DIFF_OF = ("time", "size", "memory")
DEFAULT_WARMUP = 1

QUESTION = Question(
    name="diff",
    task="changes",
    help=__doc__,
    examples=[
        "etdb diff models.etdb float int8 --depth 2",
        "etdb diff models.etdb mv2@main mv2@branch --fail-above 10 -o comment.md",
        "etdb diff models.etdb llama@main llama@branch --phase decode --fold",
        "etdb diff models.etdb float int8 --of size",
    ],
    answer=None,  # `Overview.diff` compares with the baseline, if there is one.
    display="etdb.queries.diff.display:show",
    by=DIFF_BY,
    operands=[Option("base"), Option("new")],
    options=[
        choice_option("--of", DIFF_OF, "What to compare"),
        method_option,
        warmup_option(default=DEFAULT_WARMUP),
        iterations_option,
        phase_option,
        depth_option,
        fold_option,
        Option(
            "--fail-above",
            type=float,
            metavar="PCT",
            help="Exit with status 1 if a method is more than PCT percent slower, beyond noise; "
            "with --of, if the size or the RAM grew by more.",
        ),
        Option(
            "--strict",
            is_flag=True,
            help="With --fail-above, also fail if the change cannot be shown to be within it.",
        ),
    ],
    in_workbook=False,
    in_report=("module", "op_type", "backend"),
)
