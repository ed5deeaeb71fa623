"""Count the nodes inside and outside delegates."""

from etdb.questions import Question
from etdb.questions.options import fold_option, method_option

DELEGATION_BY = ("op_type", "method", "backend", "delegate", "module", "operator", "backend_op")

QUESTION = Question(
    name="delegation",
    task="speed",
    help=__doc__,
    examples=[
        "etdb delegation models.etdb",
        "etdb delegation models.etdb mv2 --by module -o nodes.csv",
        "etdb delegation models.etdb llama --by module --fold",
    ],
    answer="etdb.queries.delegation.answer:delegation",
    display="etdb.queries.delegation.answer:show",
    by=DELEGATION_BY,
    options=[method_option, fold_option],
    needs="""SELECT 1 FROM method WHERE model_id = :model AND (
        EXISTS (SELECT 1 FROM instruction WHERE method_id = method.id)
        OR EXISTS (SELECT 1 FROM delegate WHERE method_id = method.id))""",
    in_report=("method", "backend", "delegate", "op_type", "module"),
)
