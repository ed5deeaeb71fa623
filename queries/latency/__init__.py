"""Show where the time goes, slowest median first.

Rows do not overlap, so mean_ms adds up to the method's mean. Time that belongs to no operator has
a row in parentheses. --by iteration and --by event list what was recorded instead, and events can
be nested. An LLM's decode and prefill each have their own rows.
"""

from etdb.questions import Question
from etdb.questions.options import (
    depth_option,
    fold_option,
    iterations_option,
    method_option,
    phase_option,
    warmup_option,
)

LATENCY_BY = (
    *("op_type", "instruction", "operator", "module", "source", "backend", "method"),
    *("iteration", "event", "precision"),
)

QUESTION = Question(
    name="latency",
    task="speed",
    help=__doc__,
    examples=[
        "etdb latency models.etdb",
        "etdb latency models.etdb mv2@pixel --by module --depth 2 --warmup 1",
        "etdb latency models.etdb llama --by module --phase decode --fold",
    ],
    answer="etdb.queries.latency.answer:latency",
    display="etdb.queries.latency.display:show",
    by=LATENCY_BY,
    options=[
        *(method_option, warmup_option(default=0), iterations_option, depth_option),
        *(phase_option, fold_option),
    ],
    needs="SELECT 1 FROM run JOIN event ON event.run_id = run.id WHERE run.model_id = :model",
    suggests_run=True,
    in_report=("module", "operator", "op_type", "source", "backend", "method"),
)
