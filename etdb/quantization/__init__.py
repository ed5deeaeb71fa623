"""Rank quantized tensors by their harm to the outputs.

With torch, the ETRecord's graph is evaluated on this machine, whatever backend it was lowered to.
harm_pct is a quantizer's estimated share of the outputs' error. Weights are ranked if the record
still holds their float values, or REFERENCE names the float build. Without --input, the bundled
cases or the record's own inputs are used, or else random ones. Without torch, the quantizers are
only listed.
"""

from etdb.questions import Question
from etdb.questions.options import Option, fold_option, name_argument

QUANTIZATION_BY = ("quantizer", "module", "output")

QUESTION = Question(
    name="quantization",
    task="correctness",
    help=__doc__,
    examples=[
        "etdb quantization models.etdb net-int8 --input images/",
        "etdb quantization models.etdb net-int8 net --input x.npy --by output",
        "etdb quantization models.etdb net-int8 --input images/ --target 0.05 --save",
        "etdb quantization models.etdb net-int8 --list",
    ],
    answer="etdb.quantization.answer:without_evaluating",
    display="etdb.quantization.display:show",
    by=QUANTIZATION_BY,
    operands=[name_argument, Option("reference", required=False)],
    options=[
        Option(
            "--input",
            "inputs",
            multiple=True,
            is_path=True,
            metavar="PATH",
            help="A .npy file for each input, a .npz file, or a folder of many cases. Repeatable.",
        ),
        Option(
            "--method", metavar="METHOD", help="Only this method; by default, forward is ranked."
        ),
        Option(
            "--target",
            type=float,
            metavar="ERROR",
            help="List the layers to keep in float for this relative error, such as 0.05.",
        ),
        Option("--save", is_flag=True, help="Store the result, for findings, the report and SQL."),
        Option("--list", "list_only", is_flag=True, help="Only list them; evaluate nothing."),
        fold_option,
    ],
    needs="""SELECT 1 FROM method JOIN stage ON stage.method_id = method.id
        JOIN quantizer ON quantizer.stage_id = stage.id WHERE method.model_id = :model""",
    in_workbook=("quantizer",),
    in_report=("module", "quantizer", "output"),
)
