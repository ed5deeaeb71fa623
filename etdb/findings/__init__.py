"""Say what to change first, and how.

A line of facts comes first. Then come the findings, the most at stake first: each with its share of
the time, RAM or size, its source line, its fix, and the command that shows more.
"""

from etdb.questions import Question
from etdb.questions.options import baseline_option

QUESTION = Question(
    name="findings",
    task="start",
    help=__doc__,
    examples=["etdb findings models.etdb", "etdb findings models.etdb mv2@new --baseline mv2@old"],
    answer="etdb.findings.answer:findings_with_notes",
    display="etdb.findings.display:show",
    options=[baseline_option],
    suggests_run=True,
)
