"""Order the findings by what is at stake, with each symptom under its root.

`_RULES`, at the end, says which kinds of finding explain which.
"""

from collections.abc import Callable, Iterator, Sequence

from etdb.findings.finding import Finding, Stake
from etdb.store.folding import Folding
from etdb.store.rows import grouped
from etdb.values.module_paths import is_inside

_MISTAKES = ("missing_kernel", "unrolled_loop", "float64", "constant_work")
_FALLBACKS = ("fallback", "other_fallback")
_LLM_LAYERS = ("plain_attention", "float_linear_layers", "full_logits", "output_projection")
_SLOW_KERNELS = ("off_accelerator", "float_weights", "slow_kernel")
#: These are about a module's own operators, and explain nothing in the layers inside it.
_OF_OWN_OPERATORS = (*_LLM_LAYERS, "missing_kernel", "float64", "constant_work")
#: A root explains a slow layer only if it is at least this part of the layer's time.
_LEAST_PART = 0.5


def in_order(found: Sequence[Finding], folding: Folding) -> list[Finding]:
    """Return the findings, the most at stake first, each followed by those that it explains."""
    ranked = sorted(found, key=_rank)
    possible = {kind: _possible_roots(kind, ranked) for kind in {each.kind for each in ranked}}
    roots = [
        next((n for n in possible[each.kind] if _explains(ranked[n], each, folding)), None)
        for each in ranked
    ]
    symptoms = grouped((root, number) for number, root in enumerate(roots))

    def under(root: int | None) -> Iterator[Finding]:
        for number in symptoms.get(root, ()):
            yield ranked[number] if root is None else _explained(ranked[number], ranked[root])
            yield from under(number)

    return list(under(None))


def _possible_roots(kind: str, ranked: Sequence[Finding]) -> list[int]:
    """Return the places of the findings whose kind can explain one of this kind."""
    kinds = {root for symptoms, roots, _ in _RULES if kind in symptoms for root in roots}
    return [number for number, finding in enumerate(ranked) if finding.kind in kinds]


def _rank(finding: Finding) -> tuple[int, float]:
    share = finding.share_pct if finding.stake is Stake.COST else None
    return list(Stake).index(finding.stake), -(share or 0)


def _explains(root: Finding, symptom: Finding, folding: Folding) -> bool:
    if root.stake is Stake.FACT or _differ(root.method, symptom.method):
        return False
    return any(
        symptom.kind in symptoms and root.kind in roots and condition(root, symptom, folding)
        for symptoms, roots, condition in _RULES
    )


def _differ(first: str | None, second: str | None) -> bool:
    return None not in (first, second) and first != second


def _explained(symptom: Finding, root: Finding) -> Finding:
    if symptom.kind == "slowest_layer":  # Its own fix is only for a layer with nothing wrong.
        symptom = symptom._replace(fix=None, stake=Stake.FACT)
    return symptom._replace(explained_by=root.kind)


def _anywhere(root: Finding, symptom: Finding, folding: Folding) -> bool:
    """The root's fix removes the symptom wherever in the model it is."""
    return True


def _same_layer(root: Finding, symptom: Finding, folding: Folding) -> bool:
    return _is_in(symptom, root.kind, _modules(root), folding)


def _most_of_layer(root: Finding, symptom: Finding, folding: Folding) -> bool:
    """The root is in the slow layer, and is a large part of its time if that is known."""
    is_timed = root.unit != "bytes" and root.share_pct is not None
    is_small = is_timed and (root.share_pct or 0) < _LEAST_PART * (symptom.share_pct or 0)
    if is_small or _differ(root.phase, symptom.phase):
        return False
    modules = _modules(root)
    if root.share_pct:  # One instance may be most of a folded layer.
        modules |= set(map(folding.fold, modules))
    return _is_in(symptom, root.kind, modules, folding)


def _same_operator(root: Finding, symptom: Finding, folding: Folding) -> bool:
    return not set(symptom.operators).isdisjoint(root.operators)


def _same_fix(root: Finding, symptom: Finding, folding: Folding) -> bool:
    """A failure may have another cause, or be of another of the layer's kernels."""
    return root.module == symptom.module and str(symptom.fix) in str(root.fix)


def _same_change(root: Finding, symptom: Finding, folding: Folding) -> bool:
    """Both are about one change in time. The slowdown leads if it names a layer."""
    slowdown = root if root.kind == "slowdown" else symptom
    is_alike = root.phase == symptom.phase and root.stake is symptom.stake
    return is_alike and (slowdown is root) == (slowdown.module is not None)


def _modules(root: Finding) -> set[str]:
    return {module for module in (root.module, *root.explains) if module}


def _is_in(symptom: Finding, root_kind: str, modules: set[str], folding: Folding) -> bool:
    if symptom.module is None:
        return False
    paths = {symptom.module, folding.fold(symptom.module)}
    if root_kind in _OF_OWN_OPERATORS:
        return not paths.isdisjoint(modules)
    return any(is_inside(path, module) for module in modules for path in paths)


_Condition = Callable[[Finding, Finding, Folding], bool]
#: Kinds of symptom, the kinds of root that can explain them, and when they do.
_RULES: list[tuple[Sequence[str], Sequence[str], _Condition]] = [
    (["missing_kernel"], ["failure"], _same_fix),
    (["mismatch"], ["lost_state", "training_mode"], _same_layer),
    ([*_FALLBACKS, "fragmentation"], [*_MISTAKES, "plain_attention"], _same_layer),
    ([*_FALLBACKS, "fragmentation"], ["training_mode"], _same_operator),
    (["fragmentation"], _FALLBACKS, _same_layer),
    (["write_back"], ["plain_attention"], _anywhere),
    (["float_weights"], ["float_linear_layers"], _same_layer),
    (["slow_kernel"], [*_MISTAKES, *_FALLBACKS, *_LLM_LAYERS], _same_layer),
    (["slow_kernel"], ["nothing_delegated"], _anywhere),
    (["slow_instance"], [*_FALLBACKS, *_SLOW_KERNELS], _same_layer),
    (
        ["slowest_layer"],
        [*_MISTAKES, *_FALLBACKS, *_LLM_LAYERS, *_SLOW_KERNELS, "slow_instance", "slowdown"],
        _most_of_layer,
    ),
    (["time_change"], ["slowdown"], _same_change),
    (["slowdown"], ["time_change"], _same_change),
]
