"""List a graph's operators, values, modules or stages."""

from etdb.questions import Question
from etdb.questions.options import Option, method_option, stage_option

GRAPH_TABLES = ("operators", "values", "graphs", "summary", "stages")

QUESTION = Question(
    name="graph",
    task="explore",
    help=__doc__,
    examples=[
        "etdb graph models.etdb mv2 --verbose -o operators.csv",
        "etdb graph models.etdb mv2@pixel --table summary",
        "etdb graph models.etdb mv2 --table stages",
    ],
    answer="etdb.queries.graph.answer:graph",
    display="etdb.queries.graph.display:show",
    by=GRAPH_TABLES,
    by_keyword="table",
    options=[
        stage_option,
        method_option,
        Option("--verbose", is_flag=True, help="Add the parent, counts, shapes and timings."),
        Option(
            "--phase",
            metavar="PHASE",
            help="The phase of an LLM's run whose times to show; by default, decode.",
        ),
    ],
    in_workbook=False,
    in_report=False,
)
