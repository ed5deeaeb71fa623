"""Show the planned memory, and what is live at its peak.

The plan leaves out weights and the memory inside delegates, so it is not all the RAM that is
needed. With --by arena, gap_bytes is the arena's size minus its peak use. With --by module, a row
is what that module holds at the peak. An LLM's KV cache is named, with its bytes a token.
"""

from etdb.questions import Question
from etdb.questions.options import fold_option, method_option

MEMORY_BY = ("arena", "tensor", "instruction", "module")

QUESTION = Question(
    name="memory",
    task="size",
    help=__doc__,
    examples=["etdb memory models.etdb", "etdb memory models.etdb mv2 --by tensor -o tensors.csv"],
    answer="etdb.queries.memory.answer:memory",
    display="etdb.queries.memory.answer:show",
    by=MEMORY_BY,
    options=[method_option, fold_option],
    needs="SELECT 1 FROM arena JOIN method ON method.id = method_id WHERE model_id = :model",
    in_report=("arena", "module", "tensor", "instruction"),
)
