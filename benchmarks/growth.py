"""Show that each command grows no faster than its job, at ten times the usual size.

Each is timed inside this process, so that start-up hides nothing, and the least CPU time of its
repeats counts. `make bench` runs this. The files are made on the first run, and kept in FOLDER.
"""

import argparse
import gc
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import etdb
from benchmarks.inputs import growth as make
from benchmarks.targets import Targets
from etdb.notes import collect_notes

SCALE = 10
#: Sorting, and data that outgrows the CPU's caches, add a little to ten. A square would be 100.
MOST_GROWTH = 15
#: Each kind of log: a sample, and what is numbered in each copy of it.
LOGS = {
    "a board's log": ("backends/arm_runner/0.7.0-u55.log", r"ethosu_pmu_cntr0 : \d"),
    "a runner's log": ("llm/extra/runner.log", r'"aggregate_sampling_time_ms":1'),
    "a failure's log": ("failures/embedding/kernel_index.log", r"aten::embedding"),
    "XNNPACK's log": ("reasons/xnnpack/partitioner.log", r"Node \w+"),
    "Vulkan's log": ("reasons/vulkan/partitioner.log", r"Size\(\[1"),
    "Core ML's log": ("reasons/coreml/partitioner.log", r": aten\.\w+"),
    "QNN's log": ("reasons/qnn/partitioner.log", r"\] aten\.\w+"),
    "Arm's log": ("reasons/arm/partitioner.log", r"│ aten_\w+"),
}
#: Questions about the transformer, which has ten times the layers.
OF_LAYERS: dict[str, tuple[str, list[Any], dict[str, Any]]] = {
    "roofline": ("roofline", ["a"], {}),
    "roofline --by operator": ("roofline", ["a"], {"by": "operator"}),
    "needs": ("needs", ["a"], {}),
    "memory --by part": ("memory", ["a"], {"by": "part"}),
    "fallbacks --by cause": ("fallbacks", ["a"], {"by": "cause"}),
    "latency --by precision": ("latency", ["a"], {"by": "precision"}),
    "latency --fold": ("latency", ["a"], {"by": "module", "fold": True}),
    "size --fold": ("size", ["a"], {"by": "module", "fold": True}),
    "memory --fold": ("memory", ["a"], {"by": "module", "fold": True}),
    "fallbacks --fold": ("fallbacks", ["a"], {"fold": True}),
    "compare": ("compare", ["a", "b"], {}),
    "compare --by module": ("compare", ["a", "b"], {"by": "module"}),
    "diff --of size": ("diff", ["a", "b"], {"of": "size"}),
    "diff --of memory": ("diff", ["a", "b"], {"of": "memory"}),
    "diff --fold": ("diff", ["a", "b"], {"fold": True}),
}

#: Given a scale, a job prepares itself and returns the work to time.
Job = Callable[[int], Callable[[], object]]


class Jobs:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch, self._numbers = folder, scratch, count()
        self._stored = cache(self._store)

    def by_name(self) -> dict[str, Job]:
        jobs: dict[str, Job] = {f"load {name}": partial(self._load_log, name) for name in LOGS}
        jobs |= {"load a C array": self._load_array, "load a Vulkan build": self._load_vulkan}
        jobs |= {name: partial(self._ask, *call) for name, call in OF_LAYERS.items()}
        jobs |= {f"llm --by {by}": partial(self._llm, by) for by in ("phase", "position", "module")}
        return jobs | {
            "export --to model-explorer": self._export,
            "check --operators": self._check_operators,
            "counters": partial(self._ask_of_log, "counters", "a board's log"),
            "findings on failures": partial(self._ask_of_log, "findings", "a failure's log"),
            "llm --by generation": partial(
                self._ask_of_log, "llm", "a runner's log", by="generation"
            ),
            "quantization --list": self._list_quantizers,
            "quantization, by layers": lambda scale: self._rank(scale, 1),
            "quantization, by inputs": lambda scale: self._rank(1, scale),
        }

    def _new(self, suffix: str) -> Path:
        return self._scratch / f"{next(self._numbers)}{suffix}"

    def _store(self, *inputs: Path | bytes) -> etdb.Database:
        """Return a new database, with the inputs as the models a, b and so on."""
        db = etdb.connect(self._new(".etdb"))
        for name, each in zip("abc", inputs, strict=False):
            db.load(each, model=name)
        return db

    def _load_log(self, name: str, scale: int) -> Callable[[], object]:
        return partial(self._store, make.repeated(*LOGS[name], scale))

    def _load_array(self, scale: int) -> Callable[[], object]:
        program = make.transformer(self._folder, scale) / "model.pte"
        return partial(self._store, make.c_array(program))

    def _load_vulkan(self, scale: int) -> Callable[[], object]:
        return partial(self._store, make.perceptron(self._folder, scale) / "vulkan")

    def _transformers(self, scale: int) -> etdb.Database:
        return self._stored(*[make.transformer(self._folder, scale)] * 2)

    def _ask(
        self, question: str, names: list[str], options: dict[str, Any], scale: int
    ) -> Callable[[], object]:
        return partial(getattr(self._transformers(scale), question), *names, **options)

    def _ask_of_log(
        self, question: str, log: str, scale: int, **options: str
    ) -> Callable[[], object]:
        db = self._stored(make.repeated(*LOGS[log], scale))
        return partial(getattr(db, question), **options)

    def _llm(self, by: str, scale: int) -> Callable[[], object]:
        return partial(self._stored(make.language_model(self._folder, scale)).llm, by=by)

    def _export(self, scale: int) -> Callable[[], object]:
        db = self._transformers(scale)
        return lambda: db.export(self._new(".json"), "a", to="model-explorer")

    def _check_operators(self, scale: int) -> Callable[[], object]:
        db, operators = self._transformers(scale), make.operator_list(self._scratch, scale)

        def check() -> None:
            with suppress(etdb.CheckError):  # The list has none of the program's kernels.
                db.check("a", operators=[operators])

        return check

    def _perceptrons(self, scale: int) -> etdb.Database:
        builds = make.perceptron(self._folder, scale)
        return self._stored(builds / "int8", builds / "float")

    def _list_quantizers(self, scale: int) -> Callable[[], object]:
        return partial(self._perceptrons(scale).quantization, "a", list_only=True)

    def _rank(self, layers: int, cases: int) -> Callable[[], object]:
        inputs = [make.cases(self._folder, cases)]
        return partial(self._perceptrons(layers).quantization, "a", "b", inputs=inputs)


def cpu_seconds(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files are, or are to be made")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", nargs="+", default=["*"], help="jobs, or patterns of them")
    options = parser.parse_args()
    targets = Targets()
    print(f"CPU time at {SCALE} times the usual size, against that at the usual size:")
    with tempfile.TemporaryDirectory() as scratch, collect_notes():
        for name, job in Jobs(options.folder / "growth", Path(scratch)).by_name().items():
            if not any(fnmatch(name, pattern) for pattern in options.only):
                continue
            works = job(1), job(SCALE)
            works[0]()  # For its imports.
            usual, large = (min(cpu_seconds(w) for _ in range(options.repeats)) for w in works)
            figures = f"{name}, {usual * 1000:,.0f} ms to {large * 1000:,.0f} ms"
            targets.hold(figures, large / usual, most=MOST_GROWTH)
    targets.exit()


if __name__ == "__main__":
    main()
