"""Say what an application needs to load a program.

It lists the kernels and backends with their libraries, the .ptd files, and the layout of each input
and output. A .pte is enough. To compare it with a build's own list, use `etdb check --operators`.
"""

from etdb.questions import Question
from etdb.questions.options import method_option

QUESTION = Question(
    name="needs",
    task="correctness",
    help=__doc__,
    examples=["etdb needs models.etdb mv2", "etdb needs models.etdb mv2 --by library"],
    answer="etdb.queries.needs.answer:needs",
    display="etdb.queries.needs.display:show",
    by=("kernel", "library", "file", "input"),
    options=[method_option],
    needs="SELECT 1 FROM program WHERE model_id = :model",
)
