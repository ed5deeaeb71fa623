"""Choose what to compare a run's values with, for the answers that are given no reference."""

from collections.abc import Sequence
from contextlib import suppress

import sqlalchemy as sa

from etdb.accuracy.answer import AccuracyOptions, ComparedRun, find_compared_run
from etdb.accuracy.compare.results import StepResult
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.messages import deciding
from etdb.errors import NoDataError
from etdb.notes import note
from etdb.queries.catalog.logged import has_logged_values, has_only_quantized_logits
from etdb.store import schema as s
from etdb.text.arguments import option


def choose_reference(
    connection: sa.Connection, target: ComparedRun, baseline: str | None, by: str
) -> tuple[str | None, AccuracyOptions]:
    """Return the baseline, or else the last saved reference, or None for the exported graph.

    The options are the defaults, or those of the saved comparison.
    """
    options = AccuracyOptions(by, "auto", None, Tolerance(None, None), False)
    reference = _run_with_values(connection, baseline)
    if reference is None or reference == target.name:
        saved = _as_saved(connection, target, by)
        reference, options = saved or (None, options)
        # Evaluating the graph takes seconds, and at a real depth shows nothing.
        if not saved and has_only_quantized_logits(connection, target.run):
            why = (
                f"{target.name} is not compared with the graph: it logged only outputs, which "
                "rounding in dynamic quantization moves too far. Use `etdb run --intermediates`"
            )
            note(why)
            raise NoDataError(why)
    if reference is None and not has_logged_values(connection, target.run):
        raise NoDataError(
            f"{target.name} has no reference; load another dump or capture, "
            f"and name it with {option('baseline')}"
        )
    return reference, options


def implied_reference(results: Sequence[StepResult]) -> str:
    """Say in words what a run was compared with, when that was no other run."""
    first = deciding(results)
    used = {
        "the expected outputs" if result.is_against_expected else "the exported graph"
        for result in ([first] if first else results)
        if any(node.reference for node in result.nodes)
    }
    return " and ".join(sorted(used))


def _run_with_values(connection: sa.Connection, name: str | None) -> str | None:
    with suppress(NoDataError):
        return name and find_compared_run(connection, name).name
    return None


def _as_saved(
    connection: sa.Connection, target: ComparedRun, by: str
) -> tuple[str | None, AccuracyOptions] | None:
    """Return the reference and the options of the run's latest saved comparison."""
    c = s.comparison.c
    saved = connection.execute(
        sa.select(s.comparison, s.run.c.name.label("run"), s.model.c.name.label("model"))
        .select_from(s.comparison.outerjoin(s.run, s.run.c.id == c.reference_run_id))
        .outerjoin(s.model)
        .where(c.run_id == target.run.id)
        .order_by(c.id.desc())
    ).first()
    if saved is None:
        return None
    note(f"with the reference and the options of the saved comparison {saved.id}")
    from etdb.accuracy.compare.mapping_file import parse_mapping  # It imports yaml.

    mapping = saved.mapping_yaml and parse_mapping("the saved mapping", saved.mapping_yaml)
    tolerance = Tolerance(saved.rtol, saved.atol)
    options = AccuracyOptions(by, saved.match_rule, mapping or None, tolerance, False)
    return saved.run and f"{saved.model}@{saved.run}", options
