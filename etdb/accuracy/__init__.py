"""Find the first layer whose outputs diverge.

NAME is compared with the run REFERENCE, node by node. A device's run with no REFERENCE is compared
with its exported graph. A layer is named as the cause only on evidence about that layer. Otherwise
the first line gives the region in which the difference arises, or says that error builds up. A
terminal shows the first rows that fail; -o or --format gives every row.
"""

from etdb.questions import Question
from etdb.questions.options import Option, atol_option, choice_option, name_argument, rtol_option

ACCURACY_BY = ("node", "tensor", "unmatched")
MATCH_RULES = ("auto", "exact", "fuzzy")

QUESTION = Question(
    name="accuracy",
    task="correctness",
    help=__doc__,
    examples=[
        "etdb accuracy models.etdb mv2@pixel",
        "etdb accuracy models.etdb ported original --fail",
        "etdb accuracy models.etdb net@new net@old --by tensor -o tensors.csv",
    ],
    answer=None,  # `Overview.accuracy` picks the reference.
    display="etdb.accuracy.display:show",
    by=ACCURACY_BY,
    operands=[name_argument, Option("reference", required=False)],
    options=[
        choice_option("--match", MATCH_RULES, "How to pair the two runs' nodes", metavar="RULE"),
        Option("--mapping", is_path=True, metavar="YAML", help="Map NAME's layers to REFERENCE's."),
        rtol_option,
        atol_option,
        Option(
            "--fail",
            is_flag=True,
            help="Exit with status 1 if values diverge, or a part could not be checked.",
        ),
        Option("--save", is_flag=True, help="Store the results in DB, to query with SQL."),
    ],
    needs="""SELECT 1 FROM artifact JOIN tensor ON tensor.artifact_id = artifact.id
        WHERE artifact.model_id = :model AND tensor.kind = 'logged'""",
    in_workbook=("node",),
    in_report=("node",),
)
