"""Show an LLM's tokens a second, and what slows them.

It needs a runner's log, or a dump that is divided into prefill and decode. A log gives the runner's
wall clock, with tokenizing and sampling; a dump gives the time in the model. --by position shows
decode steps along the context, and --by module which layers slow down along it.
"""

from etdb.questions import Question
from etdb.questions.options import method_option

LLM_BY = ("phase", "generation", "position", "module")

QUESTION = Question(
    name="llm",
    task="speed",
    help=__doc__,
    examples=["etdb llm models.etdb", "etdb llm models.etdb llama@pixel --by position"],
    answer="etdb.queries.llm.answer:llm",
    display="etdb.queries.llm.display:show",
    by=LLM_BY,
    options=[method_option],
    needs="SELECT 1 FROM run JOIN generation ON generation.run_id = run.id "
    "WHERE run.model_id = :model",
    suggests_run=True,
)
