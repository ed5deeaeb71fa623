"""Show the planned memory, or all the RAM that is needed.

The plan leaves out weights and the memory inside delegates; --by part adds up all the RAM, and says
how each part is known. With --by arena, gap_bytes is the arena's size minus its peak use. With --by
module, a row is what that module holds at the peak. An LLM's KV cache is named, with its bytes a
token.
"""

from etdb.questions import Question
from etdb.questions.options import fold_option, method_option

MEMORY_BY = ("arena", "tensor", "instruction", "module", "part")

QUESTION = Question(
    name="memory",
    task="size",
    help=__doc__,
    examples=[
        "etdb memory models.etdb",
        "etdb memory models.etdb mv2 --by part",
        "etdb memory models.etdb mv2 --by tensor -o tensors.csv",
    ],
    answer="etdb.queries.memory.answer:memory",
    display="etdb.queries.memory.answer:show",
    by=MEMORY_BY,
    options=[method_option, fold_option],
    needs="SELECT 1 FROM arena JOIN method ON method.id = method_id WHERE model_id = :model",
    in_report=("arena", "module", "tensor", "instruction"),
)
