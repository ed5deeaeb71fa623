"""Count a program's instructions.

This is the example question. To use it, copy this folder into queries/.
"""

from etdb.questions import Question
from etdb.questions.options import method_option

INSTRUCTIONS_BY = ("kind", "method")

QUESTION = Question(
    name="instructions",
    task="explore",
    help=__doc__,
    examples=["etdb instructions models.etdb mv2 --by method"],
    answer="etdb.queries.toy_question.answer:instructions",
    display="etdb.queries.toy_question.display:show",
    by=INSTRUCTIONS_BY,
    options=[method_option],
    needs="SELECT 1 FROM program WHERE model_id = :model",
)
