"""One case: mutate a file, load it into a real database, and ask questions of what loaded."""

import random
import shutil
import warnings
import zlib
from contextlib import suppress
from functools import cache
from importlib import import_module
from zipfile import BadZipFile

import etdb
from etdb.accuracy import ACCURACY_BY, MATCH_RULES
from etdb.ingest.backends import backend_named
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.decoding.torch_pickle import read_saved
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.importers.program.delegates import compiled_model
from etdb.ingest.importers.program.reader import read_program
from etdb.ingest.inputs import read_inputs
from etdb.notes import collect_notes
from etdb.queries.bundled import TESTS_BY
from etdb.queries.delegation import DELEGATION_BY
from etdb.queries.graph import GRAPH_TABLES
from etdb.queries.latency import LATENCY_BY
from etdb.queries.memory import MEMORY_BY
from etdb.queries.size import SIZE_BY
from etdb.recorder.hook.spool import Spool
from etdb.recorder.storing import store_exports
from etdb.runner.cases import given_case
from etdb.runner.device.reply import Reply
from etdb.runner.device.values import read_outputs
from etdb.runner.llm.prompt import TokenOptions, given_prompt
from tests.fuzz.bench import Bench
from tests.fuzz.targets import SAMPLE, SEEDS, TARGETS
from tests.support.cases import DATA

LOADED, REFUSED = "loaded", "refused"

QUESTIONS = [
    *(("delegation", {"by": by}) for by in DELEGATION_BY),
    *(("latency", {"by": by}) for by in LATENCY_BY),
    *(("graph", {"table": table, "verbose": True}) for table in GRAPH_TABLES),
    *(("size", {"by": by}) for by in SIZE_BY),
    *(("memory", {"by": by}) for by in MEMORY_BY),
    *(("tests", {"by": by}) for by in TESTS_BY),
    *((name, {}) for name in ("fallbacks", "counters", "history", "delegation_info", "models")),
    *((name, {}) for name in ("llm", "roofline", "needs")),
    ("llm", {"by": "generation"}),
    ("fallbacks", {"by": "cause"}),
    *((name, {"by": "tensor", "fold": True}) for name in ("size", "memory")),
    ("size", {"by": "module", "fold": True}),
    ("models", {"name": "m"}),
    ("check", {"min_delegated": 50, "max_size": 1, "max_memory": 1}),
]
_QUESTIONS_A_CASE = 3
_MUTANTS_A_CASE, _BYTES_A_CASE = 40, 600_000
#: What a mutator raises for a file that earlier mutations have left it unable to take apart.
_MUTATOR_LOST = (ValueError, IndexError, RuntimeError, EOFError, BadZipFile, zlib.error)
_SIBLINGS = ("model.etrecord", "model.pte", "model.ptd", "run.etdp")


def warm_up():
    """Import what `findings` replays graphs with, so that no case is charged for it."""
    import_module("etdb.accuracy.device.evaluate")
    bench()


bench = cache(Bench)


def run_case(target, seed, folder):
    """LOADED or REFUSED, and the number of mutants read. Anything that it raises is a finding.

    The files are left in `folder`. With the seed None, they stay sound.
    """
    chance = random.Random(f"{target} {seed}")
    original = chance.choice(TARGETS[target].files)
    home = _home_of(original)
    copy = shutil.copytree(home, folder / "case", ignore=shutil.ignore_patterns("reference"))
    file = copy / (original.name if original.parent == SEEDS else original.relative_to(home))
    file.write_bytes(original.read_bytes())
    with collect_notes(), warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # An overflow would give a wrong number.
        mutants = 0 if seed is None else _mutate(chance, TARGETS[target], file)
        loaded = _use(chance, TARGETS[target].kind, home, copy, file)
    return LOADED if loaded else REFUSED, mutants


def _use(chance, kind, home, copy, file):
    if kind == "spool":  # It is never refused.
        return store_spool(file)
    if kind in _NOT_LOADED:
        with suppress(etdb.InputError, etdb.UsageError, etdb.RunError):
            _NOT_LOADED[kind](file)
            return True
        return False
    if kind in ("msprobe", "mapping"):
        loaded = _compare_dumps(chance, home, copy, file if kind == "mapping" else None)
    else:
        loaded = _load_with_siblings(chance, home, file)
    if loaded:
        _ask(bench().db, chance, copy.parent)
    return loaded


def _mutate(chance, target, file):
    """Reading is far cheaper than loading, so most cases pile up mutations that can be read."""
    data = file.read_bytes()
    if target.kind in (*_NOT_LOADED, "mapping", "spool") or chance.random() < 0.25:
        file.write_bytes(target.mutate(chance, data))
        return 1
    mutants, spent, kept = 0, 0, chance.choice([0.1, 0.3, 1])
    while spent < _BYTES_A_CASE:
        spent += max(len(data), _BYTES_A_CASE // _MUTANTS_A_CASE)
        try:
            mutant = target.mutate(chance, data)
        except _MUTATOR_LOST:
            continue
        file.write_bytes(mutant)
        mutants += 1
        data = mutant if _is_read(target, file) and chance.random() < kept else data
    file.write_bytes(data)
    return mutants


def _is_read(target, file):
    try:
        if target.kind == "msprobe" and file.suffix == ".json":
            read_inputs([file.parent], str)[0].content.snapshots[0]()
        elif target.kind == "msprobe":
            read_saved(Span.of_file(file))
        elif target.kind == "pte":
            _read_blobs(read_inputs([file], str)[0].content)
        else:
            read_inputs(_with_companions(file), str)
    except (etdb.InputError, FormatError):
        return False
    return True


def _read_blobs(program):
    """A load decodes blobs only as it stores them."""
    for method in getattr(program, "methods", ()):
        for delegate in method.delegates:
            backend, blob = backend_named(delegate.backend), compiled_model(delegate)
            for read in (backend.read_ops, backend.sections, backend.constants):
                read(blob)
            for describe in (backend.target, backend.memory):
                describe(dict(delegate.compile_specs), blob)


def _with_companions(file):
    """The files without which it means nothing."""
    if file.parent.parent.name == "extra":  # Vela's.
        return [path for path in sorted(file.parents[1].glob("*/*")) if path.suffix != ".npz"]
    return [file.with_name("run.etdp") if file.name == "run.debug.bin" else file]


def _home_of(original):
    """The folder of the files that belong with it."""
    if original.parent == SEEDS:
        return DATA / ("arm_cnn_u55" if original.suffix == ".txt" else "external_weights")
    if original.parent == SAMPLE:
        return SAMPLE
    if SEEDS in original.parents or any(original.parent.glob("model.*")):
        return original.parent
    parts = original.relative_to(DATA).parts
    return DATA.joinpath(*parts[: 2 if parts[0] in ("msprobe", "backends", "failures") else 1])


def give_as_input(file):
    """As far as `run` goes before it starts the runtime."""
    given_case(read_program(Span.of_file(DATA / "external_weights/model.pte")).methods[0], [file])


def check_operators(file):
    bench().start_with([DATA / "dynamic_shapes/model.pte"])
    with suppress(etdb.CheckError):
        bench().db.check(operators=[file])


def give_as_prompt(file):
    given_prompt(TokenOptions(prompt_ids=file), vocabulary_size=50_000)


def _read_device_log(file):
    reply = Reply(file.parent / "none", file, status=1, timeout=1)
    return reply.failures(), reply.threads(), reply.recording()


def _read_device_output(file):
    for case in ("external_weights", "dynamic_shapes"):
        method = read_program(Span.of_file(DATA / case / "model.pte")).methods[0]
        assert (
            read_outputs(file.with_name("output"), method, None)[0].data.size == file.stat().st_size
        )


def store_spool(file):
    """Store what a recorded script left in this file's folder. Damage may only cost a warning."""
    for name in ("model.etrecord", "model.pte", "model.ptd"):
        shutil.copy(DATA / "external_weights" / name, file.parent)
    bench().start_with([])
    stored = list(store_exports(bench().store, Spool(file.parent), LoadOptions()))
    assert stored, "one damaged file cost both exports"
    for result in stored:
        with suppress(etdb.UsageError):
            bench().db.fallbacks(result.model)
    return True


#: How each kind of file is read that `load` does not take.
_NOT_LOADED = {
    "array": give_as_input,
    "operator list": check_operators,
    "prompt": give_as_prompt,
    "device log": _read_device_log,
    "device output": _read_device_output,
}


def _compare_dumps(chance, home, copy, mapping):
    bench().start_with([home / "reference"], run="reference")
    if not bench().load([copy / "target"], run="target"):
        return False
    runs = ["m@target", "m@reference"][:: 1 if mapping else chance.choice([1, -1])]
    by, match = chance.choice(ACCURACY_BY), chance.choice(MATCH_RULES)
    try:
        bench().db.accuracy(*runs, by=by, match=match, mapping=mapping, save=chance.random() < 0.5)
    except (etdb.UsageError, etdb.InputError):
        return False
    return True


def _load_with_siblings(chance, home, file):
    """Alone, or with its sound siblings: in one load, after them or before them."""
    own = _with_companions(file)
    replaced = "model.pte" if file.suffix == ".bpte" else own[0].name
    replaced = "run.etdp" if file.suffix == ".etdp" else replaced
    siblings = [home / name for name in _SIBLINGS if name != replaced and (home / name).exists()]
    order = chance.choice(["alone", "together", "after", "after", "before"])
    bench().start_with(siblings if order == "after" else [])
    loaded = bench().load(own + siblings if order == "together" else own)
    if loaded and siblings and order == "before":
        bench().load(siblings)
    return loaded


def _ask(db, chance, folder):
    asked = chance.sample(QUESTIONS, _QUESTIONS_A_CASE)
    # With logged values, findings and reports replay the graph, which takes ten times as long.
    if db.sql("select 1 from logged_value limit 1").empty or chance.random() < 0.15:
        asked += [("findings", {})]
        asked += [("report", {"output": folder / "report.html"})] * (chance.random() < 0.05)
    asked += [("export", {"out": folder / "trace.pftrace"})] * (chance.random() < 0.1)
    for name, arguments in asked:
        with suppress(etdb.UsageError, etdb.InputError, etdb.CheckError):
            getattr(db, name)(**arguments)
