"""List a bundled program's test inputs and expected outputs."""

from etdb.questions import Question
from etdb.questions.options import method_option

TESTS_BY = ("value", "attachment")

QUESTION = Question(
    name="tests",
    task="correctness",
    help=__doc__,
    examples=["etdb tests models.etdb mv2", "etdb tests models.etdb mv2 --by attachment"],
    answer="etdb.queries.bundled.answer:tests",
    display="etdb.queries.bundled.answer:show",
    by=TESTS_BY,
    options=[method_option],
    needs="""SELECT 1 FROM test_case JOIN method ON method.id = method_id
        WHERE model_id = :model AND origin = 'bundle'""",
    in_workbook=False,
    in_report=False,
)
