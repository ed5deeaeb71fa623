"""Order the findings by what is at stake, with each symptom under its root."""

from collections.abc import Iterator, Sequence

from etdb.findings.finding import Finding, Stake
from etdb.store.folding import Folding

_MISTAKES = ("missing_kernel", "unrolled_loop", "float64", "constant_work")
_FALLBACKS = ("fallback", "other_fallback")
_LLM_LAYERS = ("plain_attention", "float_linear_layers", "full_logits", "output_projection")
#: These are about a module's own operators, and explain nothing in the layers inside it.
_OF_OWN_OPERATORS = (*_LLM_LAYERS, "missing_kernel", "float64", "constant_work")
#: For each kind that can be a symptom, the kinds that explain it if they are about its layer.
_ROOTS = {
    "missing_kernel": ("failure",),
    "mismatch": ("lost_state", "training_mode"),
    **dict.fromkeys(_FALLBACKS, (*_MISTAKES, "plain_attention")),
    "fragmentation": (*_MISTAKES, "plain_attention", *_FALLBACKS),
    "float_weights": ("float_linear_layers",),
    "slow_kernel": (*_MISTAKES, *_FALLBACKS, *_LLM_LAYERS),
    "slow_instance": (*_FALLBACKS, "off_accelerator", "float_weights", "slow_kernel"),
    "slowest_layer": (
        *(*_MISTAKES, *_FALLBACKS, *_LLM_LAYERS),
        *("off_accelerator", "float_weights", "slow_instance", "slow_kernel", "slowdown"),
    ),
}
#: Symptoms that the root's fix removes wherever in the model they are.
_ROOTS_ANYWHERE = {"write_back": ("plain_attention",), "slow_kernel": ("nothing_delegated",)}
#: A root explains a slow layer only if it is at least this part of the layer's time.
_LEAST_PART = 0.5


def in_order(found: Sequence[Finding], folding: Folding) -> list[Finding]:
    """Return the findings, the most at stake first, each followed by those that it explains."""
    ranked = sorted(found, key=_rank)
    roots = [
        next((n for n, root in enumerate(ranked) if _explains(root, each, folding)), None)
        for each in ranked
    ]

    def under(root: int | None) -> Iterator[Finding]:
        for number, finding in enumerate(ranked):
            if roots[number] == root:
                yield finding if root is None else _explained(finding, ranked[root])
                yield from under(number)

    return list(under(None))


def _rank(finding: Finding) -> tuple[int, float]:
    share = finding.share_pct if finding.stake is Stake.COST else None
    return list(Stake).index(finding.stake), -(share or 0)


def _explains(root: Finding, symptom: Finding, folding: Folding) -> bool:
    if root.stake is Stake.FACT or _differ(root.method, symptom.method):
        return False
    if {root.kind, symptom.kind} == {"time_change", "slowdown"}:
        slowdown = root if root.kind == "slowdown" else symptom
        is_alike = root.phase == symptom.phase and root.stake is symptom.stake
        return is_alike and (slowdown is root) == (slowdown.module is not None)
    if root.kind in _ROOTS_ANYWHERE.get(symptom.kind, ()):
        return True
    if root.kind == "training_mode" and symptom.kind in (*_FALLBACKS, "fragmentation"):
        return not set(symptom.operators).isdisjoint(root.operators)  # The others stay.
    if root.kind not in _ROOTS.get(symptom.kind, ()):
        return False
    if symptom.kind == "slowest_layer":
        is_timed = root.unit != "bytes" and root.share_pct is not None
        is_small = is_timed and (root.share_pct or 0) < _LEAST_PART * (symptom.share_pct or 0)
        if is_small or _differ(root.phase, symptom.phase):
            return False
    if root.kind == "failure":  # It may have another cause, or another of the layer's kernels.
        return root.module == symptom.module and str(symptom.fix) in str(root.fix)
    if symptom.module is None:
        return False
    paths = {symptom.module, folding.fold(symptom.module)}
    modules = {module for module in (root.module, *root.explains) if module}
    if symptom.kind == "slowest_layer" and root.share_pct:  # One instance may be most of it.
        modules |= set(map(folding.fold, modules))
    if root.kind in _OF_OWN_OPERATORS:
        return not paths.isdisjoint(modules)
    return any(f"{path}.".startswith(f"{module}.") for module in modules for path in paths)


def _differ(first: str | None, second: str | None) -> bool:
    return None not in (first, second) and first != second


def _explained(symptom: Finding, root: Finding) -> Finding:
    if symptom.kind == "slowest_layer":  # Its own fix is only for a layer with nothing wrong.
        symptom = symptom._replace(fix=None, stake=Stake.FACT)
    return symptom._replace(explained_by=root.kind)
