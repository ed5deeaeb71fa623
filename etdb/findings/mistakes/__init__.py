"""Findings about mistakes at export. Each module has one rule, which looks at one method."""

from collections.abc import Iterator

from etdb.findings.finding import Finding
from etdb.findings.mistakes.constant_work import constant_work
from etdb.findings.mistakes.dynamic_bound import dynamic_bound
from etdb.findings.mistakes.facts import exported_methods
from etdb.findings.mistakes.float64 import float64
from etdb.findings.mistakes.frozen_state import frozen_state
from etdb.findings.mistakes.input_layout import input_layout
from etdb.findings.mistakes.lost_state import lost_state
from etdb.findings.mistakes.naive_plan import naive_plan
from etdb.findings.mistakes.training_mode import training_mode
from etdb.findings.mistakes.unrolled_loop import unrolled_loop
from etdb.findings.mistakes.unshared_state import unshared_state
from etdb.overview import Overview

_RULES = (
    training_mode,
    lost_state,
    frozen_state,
    input_layout,
    dynamic_bound,
    naive_plan,
    unrolled_loop,
    float64,
    constant_work,
)


def export_mistakes(overview: Overview) -> Iterator[Finding]:
    methods = exported_methods(overview)
    for rule in _RULES:
        for method in methods:
            yield from rule(method)
    yield from unshared_state(methods)
