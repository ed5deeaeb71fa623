"""Show each layer's work, its rate, and what limits it.

FLOPs and bytes come from the graph. flops counts convolutions, matrix products and attention, as
torch's counter does. With a run, each layer gets its rates, and is bound by arithmetic or by
memory against the best rates of that run, or the peaks that you give.
"""

from etdb.questions import Question
from etdb.questions.options import Option, fold_option, method_option, phase_option

ROOFLINE_BY = ("module", "op_type", "operator")
#: The key of a peak that holds for every precision without its own.
ANY_PRECISION = "*"


def _parse_peaks(ctx: object, param: object, texts: tuple[str, ...]) -> dict[str, str] | None:
    """Split each `[PRECISION=]X`. The answer checks the numbers, as it does for Python."""
    parts = (text.rpartition("=") for text in texts)
    return {precision or ANY_PRECISION: peak for precision, _, peak in parts} or None


QUESTION = Question(
    name="roofline",
    task="speed",
    help=__doc__,
    examples=[
        "etdb roofline models.etdb",
        "etdb roofline models.etdb llama --phase decode --fold",
        "etdb roofline models.etdb mv2 --peak-gflops int8=350 --peak-gb-per-s 25",
    ],
    answer="etdb.queries.roofline.answer:roofline",
    display="etdb.queries.roofline.display:show",
    by=ROOFLINE_BY,
    options=[
        *(method_option, phase_option, fold_option),
        Option(
            "--peak-gflops",
            metavar="[PRECISION=]X",
            multiple=True,
            callback=_parse_peaks,
            help="The device's peak in GFLOP/s, for one precision or for all. Repeatable.",
        ),
        Option("--peak-gb-per-s", type=float, metavar="X", help="Its memory's bandwidth in GB/s."),
    ],
    needs=(
        "SELECT 1 FROM method JOIN stage ON stage.method_id = method.id "
        "JOIN operator ON operator.stage_id = stage.id JOIN work ON work.operator_id = operator.id "
        "WHERE method.model_id = :model"
    ),
    suggests_run=True,
    in_report=("module",),
)
