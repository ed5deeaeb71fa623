"""Track builds over time, and mark where a change began.

Lists latency, delegation, size and memory in the order of loading, for all models or for those
that match MODEL-GLOB. Builds and runs are compared only within one method and one series. An LLM's
phases have rows of their own, and a runner's log gives the time a token.
"""

from etdb.questions import Question
from etdb.questions.options import Option, method_option, phase_option, where_option

QUESTION = Question(
    name="history",
    task="changes",
    help=__doc__,
    examples=[
        "etdb history models.etdb 'mv2-*' --by device",
        "etdb history models.etdb 'mv2-*' --where device=pixel --module features.3",
    ],
    answer=None,  # `Overview.history` picks the models.
    display="etdb.queries.history.display:show",
    operands=[Option("models", metavar="[MODEL-GLOB]", required=False)],
    options=[
        where_option,
        Option("--by", metavar="TAG", help="Make a separate series for each value of this tag."),
        Option("--module", metavar="PATH", help="Track the time of this module and all it calls."),
        method_option,
        phase_option,
    ],
    in_workbook=False,
)
