"""Show what takes the space in the .pte and .ptd files.

The rows add up to the size of the files, and shared data counts once. --by kernel instead lists
the kernels that a selective build must include.
"""

from etdb.questions import Question
from etdb.questions.options import fold_option

SIZE_BY = ("section", "tensor", "module", "delegate", "kernel")

QUESTION = Question(
    name="size",
    task="size",
    help=__doc__,
    examples=["etdb size models.etdb", "etdb size models.etdb mv2 --by module -o modules.csv"],
    answer="etdb.queries.size.answer:size",
    display="etdb.queries.size.answer:show",
    by=SIZE_BY,
    options=[fold_option],
    needs="SELECT 1 FROM program WHERE model_id = :model",
    in_report=("section", "module", "tensor", "delegate", "kernel"),
)
