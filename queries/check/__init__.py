"""Check a model's operators, size and speed, for CI.

Exits with status 1 if a check fails. An operator can be written as torch.ops.aten.select.int,
aten.select.int or aten_select_int, with or without its overload.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from etdb.errors import UsageError
from etdb.questions import Question
from etdb.questions.options import Option, method_option, parse_pairs, stage_option


def _parse_counts(ctx: Any, param: Any, texts: Sequence[str]) -> dict[str, int]:
    return {op: _whole_number(op, text) for op, text in parse_pairs(ctx, param, texts).items()}


def _whole_number(op: str, text: str) -> int:
    with suppress(ValueError):
        if int(text) >= 0:
            return int(text)
    raise UsageError(f"--count {op}={text}: N must be a whole number, 0 or more")


QUESTION = Question(
    name="check",
    task="changes",
    help=__doc__,
    examples=[
        "etdb check models.etdb mv2 --min-delegated 90 --max-delegates 1",
        "etdb check models.etdb --stage lowered --has-not aten.convolution",
        "etdb check models.etdb --count executorch_call_delegate=1",
        "etdb check models.etdb llama@pixel --min-tokens-per-s 25",
        "etdb check models.etdb llama@pixel --phase prefill --max-latency 800",
    ],
    answer=None,
    options=[
        stage_option,
        method_option,
        Option("--has", metavar="OP", multiple=True, help="OP must occur. Repeatable."),
        Option(
            "--has-not",
            metavar="PREFIX",
            multiple=True,
            help="No operator may start with PREFIX. Repeatable.",
        ),
        Option(
            "--count",
            metavar="OP=N",
            multiple=True,
            callback=_parse_counts,
            help="OP must occur exactly N times. Repeatable.",
        ),
        Option(
            "--operators",
            metavar="FILE",
            multiple=True,
            is_path=True,
            help="Every kernel must be in a build's FILE: a selected_operators.yaml, a "
            "functions.yaml, or a list of names. Give one for each library. Repeatable.",
        ),
        Option(
            "--min-delegated", type=float, metavar="PCT", help="Minimum percent of nodes delegated."
        ),
        Option("--max-delegates", type=int, metavar="N", help="Maximum number of delegate calls."),
        Option("--max-size", metavar="BYTES", help="Maximum size of .pte and .ptd, such as 2MB."),
        Option(
            "--max-memory",
            metavar="BYTES",
            help="Maximum planned memory of any one method. It leaves out weights and the memory "
            "inside delegates, such as an NPU's scratch.",
        ),
        Option(
            "--max-ram",
            metavar="BYTES",
            help="Maximum of all the RAM that `memory --by part` adds up. Fails while a part that "
            "could be large is unknown.",
        ),
        Option(
            "--max-fallbacks",
            type=int,
            metavar="N",
            help="Maximum operators on the CPU, apart from custom kernels, asserts and arithmetic "
            "on sizes.",
        ),
        Option(
            "--max-latency",
            type=float,
            metavar="MS",
            help="Maximum median time of any method; for an LLM, of a decode step or a prompt.",
        ),
        Option("--min-tokens-per-s", type=float, metavar="N", help="Minimum rate of an LLM's run."),
        Option(
            "--phase",
            metavar="PHASE",
            help="The phase whose latency and rate are checked: decode (the default) or prefill.",
        ),
    ],
    in_workbook=False,
    in_report=False,
)
