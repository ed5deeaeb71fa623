"""Phases: the statistics of an LLM's run, with its phases kept apart."""

from sqlalchemy import Double, Index

from etdb.store.schema.columns import flag, integer, link, owner, real, table, text
from etdb.store.schema.time import summary

phase_summary = table(
    "phase_summary",
    "Like summary, but over the iterations of one phase, less any warm-up pass. "
    "Only a run that has phases has rows.",
    owner("run_id", "run", "The run.", index=False),
    text("grouped_by", "As in summary."),
    text("method_name", "The method, as its patterns name it."),
    text("name", "The row's name within that grouping."),
    integer("instruction_position", "The instruction, by instruction and by event.", null=True),
    link("operator_id", "operator", "The operator, by operator, if the row is exactly one."),
    integer("instance_count", "The instances pooled, by op_call and module_call.", null=True),
    integer("sample_count", "The iterations behind the statistics; or else the samples or calls."),
    *(real(each.name, str(each.comment)) for each in summary.c if isinstance(each.type, Double)),
    text("phase", "The phase; null for the iterations that are in none.", null=True),
    flag("has_estimates", "As in summary.", null=True),
    Index(None, "run_id", "grouped_by"),
)
