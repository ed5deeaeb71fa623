"""Summarize what to look at first, with source lines.

Each finding gives its measurement, and the command that shows more.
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
