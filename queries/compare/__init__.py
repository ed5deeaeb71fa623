"""Put builds or runs side by side, and say which to pick.

Each NAME is MODEL or MODEL@RUN; with none, all the models are compared. A row has its median time,
size, RAM, delegation and error. Its standing is `unbeaten` if no other is as good in time, size,
RAM and error, and better in one of them. It is `undecided` if the stored figures cannot show that.

With --by module, a row is a layer, with its time under each name.
"""

from etdb.questions import Question
from etdb.questions.options import (
    Option,
    depth_option,
    fold_option,
    iterations_option,
    method_option,
    warmup_option,
)

COMPARE_BY = ("name", "module")

QUESTION = Question(
    name="compare",
    task="changes",
    help=__doc__,
    examples=[
        "etdb compare models.etdb float int8 dynamic-int8",
        "etdb compare models.etdb float int8 --by module --depth 2",
        "etdb compare models.etdb llama@cpu llama@gpu --phase prefill",
    ],
    answer=None,
    display="etdb.queries.compare.display:show",
    by=COMPARE_BY,
    operands=[Option("names", nargs=-1, metavar="[NAME]...")],
    options=[
        method_option,
        warmup_option(default=0),
        iterations_option,
        Option("--phase", metavar="PHASE", help="Only this phase of an LLM: prefill or decode."),
        depth_option,
        fold_option,
    ],
    in_workbook=False,
    in_report=False,
)
