"""Show a run's hardware counters, totals and pool sizes.

These are the figures that are not times of events: what a board's runner prints on its console,
the totals that a backend reports, and the peak RAM that `etdb run` measures. per_iteration is empty
for a level, such as a pool's size.
"""

from etdb.questions import Question
from etdb.questions.options import method_option

QUESTION = Question(
    name="counters",
    task="speed",
    help=__doc__,
    examples=["etdb counters board.etdb", "etdb counters board.etdb kws@uart"],
    answer="etdb.queries.counters.answer:counters",
    display="etdb.queries.counters.display:show",
    options=[method_option],
    needs="SELECT 1 FROM run JOIN run_counter ON run_counter.run_id = run.id "
    "WHERE run.model_id = :model",
    suggests_run=True,
)
