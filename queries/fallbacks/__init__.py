"""Rank the operators left on the CPU, and say why they were.

Reasons come from the partitioner's log, if it was loaded. Where it gives none, the likeliest is
shown, marked "inferred". "splits 0->1" marks a fallback that sits between delegate 0 and delegate 1
of the same backend. A row's kind is ordinary, or custom for a kernel that was chosen. Asserts and
arithmetic on sizes are bookkeeping, and a printed table only counts them.

With --by cause, a row is an operator with the fallbacks that exist only because of it: the other
pieces of its call, and the conversions and copies around it. max_saving_ms is an upper bound.
"""

from etdb.questions import Question
from etdb.questions.options import (
    fold_option,
    iterations_option,
    method_option,
    phase_option,
    warmup_option,
)

FALLBACKS_BY = ("operator", "cause")

QUESTION = Question(
    name="fallbacks",
    task="speed",
    help=__doc__,
    examples=[
        "etdb fallbacks models.etdb",
        "etdb fallbacks models.etdb --by cause",
        "etdb fallbacks models.etdb mv2@pixel --warmup 1 -o cpu.csv",
        "etdb fallbacks models.etdb llama --phase decode --fold",
    ],
    answer="etdb.queries.fallbacks.answer:fallbacks",
    display="etdb.queries.fallbacks.display:show",
    by=FALLBACKS_BY,
    options=[method_option, warmup_option(default=0), iterations_option, phase_option, fold_option],
    needs="SELECT 1 FROM instruction JOIN method ON method.id = method_id WHERE model_id = :model",
    in_workbook=("operator",),  # Its sheet keeps the plain title, and the workbook adds the other.
)
