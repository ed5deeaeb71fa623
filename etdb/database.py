"""The Python API. Each method documents itself and hands on.

Imports are inside the methods, so that `import etdb` is instant and a load needs no pandas.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from etdb.gc_pause import collector_paused
from etdb.results import DelegationInfo, LoadResult, Node

if TYPE_CHECKING:
    from datetime import date, timedelta
    from pathlib import Path

    import pandas as pd
    from numpy.typing import NDArray


def connect(path: str | os.PathLike[str]) -> Database:
    """Open the file at `path`, or a `postgresql://` URL. The first load creates the database."""
    return Database(path)


def _as_text(tags: Mapping[str, object] | None) -> dict[str, str]:
    return {str(name): str(value) for name, value in (tags or {}).items()}


def _as_tuple(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


class Database:
    """An etdb database. Get one from `etdb.connect`.

    Wherever a method takes a `name`, that is `MODEL` or `MODEL@RUN`. In a question about one model,
    it may be left out if the database holds no other.
    """

    @collector_paused()
    def __init__(self, path: str | os.PathLike[str]) -> None:
        from etdb.store import Store

        self._store = Store(path)
        self._store.open()

    def close(self) -> None:
        """Release the database. No lock is held between calls, so this is optional."""
        self._store.close()

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<etdb.Database {self._store.name}>"

    def _repr_html_(self) -> str:
        from etdb.output.notebook import as_html

        return as_html(self._store.name, self.models)

    @collector_paused()
    def load(
        self,
        *inputs: object,
        model: str | None = None,
        run: str | None = None,
        stage: str | None = None,
        method: str | Sequence[str] | None = None,
        tags: Mapping[str, object] | None = None,
        debug_buffer: str | os.PathLike[str] | bytes | None = None,
        time_unit: str | None = None,
        clock_hz: float | None = None,
        replace: bool = False,
        progress: Callable[[str], None] | None = None,
    ) -> LoadResult:
        """Store files, folders, bytes or live objects in one transaction.

        Args:
            inputs: In any order: ETRecords, .pte, .ptd, .pt2 and .tosa files, bundled programs,
                ETDumps, console and partitioner logs, Vela's reports and msprobe's folders,
                recognised by content; an `ExportedProgram`, `fx.GraphModule`,
                `EdgeProgramManager`, `ExecutorchProgramManager`, `ETRecord` or `BundledProgram`.
            model: The model that they belong to. By default it is named after the folder or the
                first file, and a dump alone joins the one model that it fits.
            run: A name for the run; by default, that of its file.
            stage: The stage under which to keep a .pt2 or a live graph. By default it is aten,
                quantized, edge, lowered or final, by what the graph holds.
            method: The method that ran, or that a graph is, where the files cannot tell.
            tags: Labels for the runs in this load or, if there is none, for the model.
            debug_buffer: The values that the dump logs; by default `X.debug.bin` beside `X.etdp`.
            time_unit: The unit of a dump's ticks: ns, us, ms, s or cycles. By default ns is
                assumed, or cycles in a console log.
            clock_hz: The rate at which cycles are counted.
            replace: Drop content that conflicts with these inputs, and what depended on it.
            progress: Called with a few words as each step begins.
        """
        from etdb.ingest.load import load
        from etdb.ingest.request import Request
        from etdb.questions.registry import answerable

        request = Request(
            model=model,
            run=run,
            stage=stage,
            methods=_as_tuple(method),
            tags=_as_text(tags),
            debug_buffer=debug_buffer,
            time_unit=time_unit,
            clock_hz=clock_hz,
            replace=replace,
        )
        return load(self._store, inputs, request, progress or (lambda step: None), answerable)

    def capture(
        self,
        module: object,
        inputs: object,
        *,
        model: str | None = None,
        run: str | None = None,
        tensors: bool = False,
        kwargs: Mapping[str, Any] | None = None,
        tags: Mapping[str, object] | None = None,
        replace: bool = False,
    ) -> LoadResult:
        """Call an eager model once, and store each submodule's inputs, parameters and outputs.

        Args:
            module: A `torch.nn.Module`. It runs in the mode that it is in, and is left as it was.
            inputs: A tuple or list of its positional arguments, or the only one.
            model: The model that the run belongs to; by default, the module's class.
            run: A name for the run; by default, capture.
            tensors: Keep the elements, and not only their statistics.
            kwargs: The module's keyword arguments.
            tags: Labels for the run.
            replace: Drop a different run that has this name.
        """
        from etdb.extras import require

        require("torch", "torch")
        from etdb.ingest.importers.live.capture import capture

        recording = capture(module, inputs, kwargs or {}, tensors, run)
        return self.load(recording, model=model, run=run, tags=tags, replace=replace)

    def models(self, name: str | None = None) -> pd.DataFrame:
        """What is stored: a row for each run, and for each model that has none.

        With a `name`, that model's methods, inputs, outputs, backends, runs and files.
        """
        from etdb.queries.catalog.inventory import inventory
        from etdb.queries.catalog.models import models

        with self._store.reading() as connection:
            return models(connection) if name is None else inventory(connection, name)

    def tag(
        self,
        name: str,
        tags: Mapping[str, object] | None = None,
        *,
        remove: str | Sequence[str] = (),
    ) -> pd.DataFrame:
        """Set and remove tags of a model, or with `MODEL@RUN` of one run, and list those it has."""
        from etdb.upkeep.tag import tag

        return tag(self._store, name, _as_text(tags), _as_tuple(remove))

    def remove(
        self,
        name: str | None = None,
        *,
        where: Mapping[str, object] | None = None,
        older_than: str | timedelta | date | None = None,
        dry_run: bool = False,
    ) -> pd.DataFrame:
        """Delete a whole model, one run, or all that fits; give the space back, and list what went.

        Args:
            name: With `where` or `older_than` it may hold * and ?, or be left out. A model then
                goes only if it fits too, and has no run left.
            where: Tags that must all be there.
            older_than: An age such as "30d", or a moment such as "2026-01-31", taken as UTC.
            dry_run: Remove nothing.
        """
        from etdb.text.quantities import parse_moment
        from etdb.upkeep.remove import Selection, remove

        before = None if older_than is None else parse_moment(older_than)
        return remove(self._store, Selection(name, _as_text(where), before), dry_run)

    def merge(
        self,
        *others: str | os.PathLike[str],
        rename: Mapping[str, str] | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> pd.DataFrame:
        """Add what other databases hold, in one transaction. They are only read.

        The result has a row for each of their models, files, runs and saved comparisons, whose
        `outcome` is added, updated or already there.

        Args:
            others: Paths or postgresql:// URLs.
            rename: New names for their models. A key is `OLD`, or `OLD@OTHER` for one database's.
            progress: Called with a few words as each step begins.
        """
        from etdb.merge import merge

        return merge(self._store, others, rename or {}, progress or (lambda step: None))

    def delegation(
        self, name: str | None = None, *, by: str = "op_type", method: str | None = None
    ) -> pd.DataFrame:
        """Count the nodes inside and outside delegates.

        Args:
            by: op_type, method, backend, delegate, module or operator; or backend_op, for the
                operations in the delegates' compiled blobs.
            method: Count only this method; by default, all.
        """
        from etdb.queries.delegation.answer import delegation

        with self._store.reading() as connection:
            return delegation(connection, name, by, method)

    def delegation_info(
        self, name: str | None = None, *, method: str | None = None
    ) -> DelegationInfo:
        """The same counts in the shape that ExecuTorch's `get_delegation_info` returns."""
        from etdb.queries.delegation.answer import delegation_info

        with self._store.reading() as connection:
            return delegation_info(connection, name, method)

    def latency(
        self,
        name: str | None = None,
        *,
        by: str = "op_type",
        method: str | None = None,
        warmup: int = 0,
        depth: int | None = None,
    ) -> pd.DataFrame:
        """Say where the time goes, slowest median first.

        Args:
            by: op_type, instruction, operator, module, source, backend or method, whose `mean_ms`
                adds up to the method's; or iteration or event, which list what was recorded.
            method: Show only this method; by default, all.
            warmup: Leave out this many of each method's first iterations.
            depth: By module, roll paths up to this many parts.
        """
        from etdb.queries.latency.answer import latency

        with self._store.reading() as connection:
            return latency(connection, name, by, method, warmup, depth)

    def findings(self, name: str | None = None, *, baseline: str | None = None) -> pd.DataFrame:
        """Say in a few sentences what matters most, each with its number and source line.

        Args:
            baseline: A run or model to compare times and numbers with.
        """
        from etdb.findings.answer import findings_with_notes

        with self._store.reading() as connection:
            return findings_with_notes(connection, name, baseline)

    def diff(
        self,
        base: str,
        new: str,
        *,
        by: str = "module",
        method: str | None = None,
        warmup: int = 1,
        depth: int | None = None,
        fail_above: float | None = None,
    ) -> pd.DataFrame:
        """Compare the median times of two runs or builds, largest slowdown first.

        The frame's `attrs` hold a `headline`, `warnings`, and the `changes` in each method's whole
        time, delegates and fallbacks as (what, base, new), which `lines` gives as text.

        Args:
            by: module, op_type, backend or method.
            method: Compare only this method; by default, all.
            warmup: Leave out this many of each method's first iterations.
            depth: By module, roll paths up to this many parts.
            fail_above: The percentage by which a method's whole time may rise.

        Raises:
            CheckError: If a method is slower by more than `fail_above`, and beyond the noise. The
                frame is in its `results`.
        """
        from etdb.queries.diff.answer import DiffOptions, diff

        question = DiffOptions(by, method, warmup, depth, fail_above)
        with self._store.reading() as connection:
            return diff(connection, base, new, question)

    def history(
        self,
        models: str | None = None,
        *,
        where: Mapping[str, object] | None = None,
        by: str | None = None,
        module: str | None = None,
        method: str | None = None,
    ) -> pd.DataFrame:
        """List latency, delegation, size and memory in the order of loading; mark each `change`.

        The frame's `attrs` hold a `headline`, and `lines` on the changes in latency.

        Args:
            models: A case-sensitive glob, such as `mv2-*`; by default, all.
            where: The tags that a run, or its model, must have.
            by: A tag, such as device, each of whose values makes a series of its own.
            module: Give the time of this module, with all that it calls, not the method's.
            method: Show only this method; by default, all.
        """
        from etdb.queries.history.answer import HistoryOptions, history

        tags = list(_as_text(where).items())
        with self._store.reading() as connection:
            return history(connection, HistoryOptions(models, tags, by, module, method))

    def run(
        self,
        name: str | None = None,
        *,
        method: str | None = None,
        inputs: Sequence[Any] = (),
        iterations: int | None = None,
        intermediates: bool = False,
        rtol: float | None = None,
        atol: float | None = None,
        seed: int = 0,
        timeout: float = 600.0,
        run: str | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> pd.DataFrame:
        """Run the stored program on this machine, store the profile, and judge each output.

        Args:
            method: Run only this method; by default, all that compute.
            inputs: An array, tensor or .npy file for each input, or one .npz file. By default the
                bundled test cases are run or, if there is none, values drawn from `seed`.
            iterations: How often each method runs, going through its cases in turn and through
                all at least once. By default 10, or with `intermediates` once for each case.
            intermediates: Log what every kernel and delegate returns, for `accuracy`.
            rtol: With `atol`, how far each element may be from the expected one, as in
                `numpy.allclose`; by default, by dtype.
            timeout: The time limit, in seconds.
            run: A name for the new run; by default, host.
            tags: Labels for it, beside its host and versions.

        Raises:
            CheckError: If a case fails. The run is stored, and the frame is in `results`.
            RunError: If the program cannot run here. Nothing is stored.
        """
        from etdb.accuracy.compare.tolerance import Tolerance
        from etdb.runner.run import Order
        from etdb.runner.run import run as execute

        given = inputs if isinstance(inputs, list | tuple) else [inputs]
        labels = _as_text(tags)
        bounds = Tolerance(rtol, atol)
        order = Order(method, given, iterations, intermediates, bounds, seed, timeout, run, labels)
        return execute(self._store, name, order)

    @collector_paused()
    def accuracy(
        self,
        name: str | None = None,
        reference: str | None = None,
        *,
        by: str = "node",
        match: str = "auto",
        mapping: str | os.PathLike[str] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        fail: bool = False,
        save: bool = False,
    ) -> pd.DataFrame:
        """Compare a run's numbers with a reference's, in order of completion; mark the `cause`.

        With no `reference`, a device's run is compared with its exported graph. The cause is, in
        each iteration, the first node whose output differs beyond the tolerance. The frame's
        `attrs` describe it in a `headline` and further `lines`.

        Args:
            by: node, tensor or unmatched.
            match: How nodes are paired: auto, which follows renamed layers, exact or fuzzy.
            mapping: A YAML file that says what the target's layers are called in the reference.
            rtol: The error allowed, relative to the size of a tensor; by default, by dtype.
            atol: The error allowed on top of that; by default, by dtype.
            fail: Raise if there is a cause, or outputs could not be compared.
            save: Keep the results in the tables comparison, node_result and tensor_result.

        Raises:
            CheckError: As `fail` says. The frame is in its `results`.
        """
        from etdb.accuracy.answer import accuracy
        from etdb.accuracy.compare.tolerance import Tolerance
        from etdb.accuracy.recordings import AccuracyOptions

        layers = None
        if mapping is not None:
            from etdb.accuracy.compare.mapping_file import read_mapping

            layers = read_mapping(mapping)
        question = AccuracyOptions(by, match, layers, Tolerance(rtol, atol), fail)
        return accuracy(self._store, name, reference, question, save)

    def fallbacks(
        self, name: str | None = None, *, method: str | None = None, warmup: int = 0
    ) -> pd.DataFrame:
        """List the operators left on the CPU, costliest median first; with no run, in graph order.

        The `reason` comes from a partitioner's log that was loaded: see `etdb.collect_reasons`.

        Args:
            method: Show only this method; by default, all.
            warmup: Leave out this many of each method's first iterations.
        """
        from etdb.queries.fallbacks.answer import fallbacks

        with self._store.reading() as connection:
            return fallbacks(connection, name, method, warmup)

    def graph(
        self,
        name: str | None = None,
        *,
        table: str = "operators",
        stage: str | None = None,
        method: str | None = None,
        verbose: bool = False,
    ) -> pd.DataFrame:
        """Show a graph as a table, with timings where there is a run.

        Args:
            table: operators, values, graphs or summary; or stages, which counts each type of
                operator at every stage.
            stage: By default, the one that delegation and timings refer to, or else the latest.
            method: Show only this method; by default, all.
            verbose: Add the parent, counts, shapes and timings.
        """
        from etdb.queries.graph.answer import graph

        with self._store.reading() as connection:
            return graph(connection, name, table, stage, method, verbose)

    def node(
        self,
        node: str,
        name: str | None = None,
        *,
        stage: str | None = None,
        method: str | None = None,
    ) -> Node:
        """Describe one operator, value or module of the model `name`, with its neighbours."""
        from etdb.queries.graph.node import node as describe

        with self._store.reading() as connection:
            return describe(connection, node, name, stage, method)

    def size(self, name: str | None = None, *, by: str = "section") -> pd.DataFrame:
        """Account for every byte of the model's .pte and .ptd files, largest first.

        Args:
            by: section, tensor, module or delegate; or kernel, for those that the program calls.
        """
        from etdb.queries.size.answer import size

        with self._store.reading() as connection:
            return size(connection, name, by)

    def memory(
        self, name: str | None = None, *, by: str = "arena", method: str | None = None
    ) -> pd.DataFrame:
        """Show the program's plan for its working memory.

        Args:
            by: arena, tensor or instruction; or module, for what each holds at the peak.
            method: Show only this method; by default, all.
        """
        from etdb.queries.memory.answer import memory

        with self._store.reading() as connection:
            return memory(connection, name, by, method)

    def check(
        self,
        name: str | None = None,
        *,
        stage: str | None = None,
        method: str | None = None,
        has: str | Sequence[str] = (),
        has_not: str | Sequence[str] = (),
        count: Mapping[str, int] | None = None,
        min_delegated: float | None = None,
        max_delegates: int | None = None,
        max_size: int | str | None = None,
        max_memory: int | str | None = None,
    ) -> pd.DataFrame:
        """Assert facts about a graph, and return what was found for each.

        An operator may be spelt `torch.ops.aten.select.int`, `aten.select.int` or
        `aten_select_int`, and without its overload. `executorch_call_delegate` counts the delegate
        calls. At the stages lowered and final, what is inside a delegate is no longer there.

        Args:
            stage: By default, the one that delegation and timings refer to, or else the latest.
            method: Check only this method; by default, all of them together.
            has: Operators that must occur.
            has_not: Prefixes with which no operator may begin.
            count: How often operators must occur.
            min_delegated: The least percentage of nodes that must be delegated.
            max_delegates: The most delegate calls that there may be.
            max_size: The most bytes that the .pte and .ptd may have, such as 2**19 or "2MB".
            max_memory: The most bytes that any one method's arenas may have.

        Raises:
            CheckError: An `AssertionError`, if one does not hold or the files cannot tell.
        """
        from etdb.queries.check.answer import Assertions, check

        wanted = Assertions(
            has, has_not, count or {}, min_delegated, max_delegates, max_size, max_memory
        )
        with self._store.reading() as connection:
            return check(connection, name, stage, method, wanted)

    def tests(
        self, name: str | None = None, *, by: str = "value", method: str | None = None
    ) -> pd.DataFrame:
        """List a bundle's test inputs and expected outputs, or `by="attachment"` its metadata."""
        from etdb.queries.bundled.answer import tests

        with self._store.reading() as connection:
            return tests(connection, name, by, method)

    def tensor(self, tensor: int | str, name: str | None = None) -> NDArray[Any]:
        """Return a stored tensor. Types that numpy lacks, such as bfloat16, come as float32.

        Args:
            tensor: The `tensor_id` that `tests` and the `tensor` table give; or the tensor's name
                there, such as `forward/0/input/0` or `stem.conv.weight`.
            name: The model in which to look for that name.
        """
        from etdb.queries.catalog.contents import tensor as read

        with self._store.reading() as connection:
            return read(connection, tensor, name)

    def program(self, name: str | None = None) -> bytes:
        """Return the model's .pte, byte for byte, whether it came alone or inside a bundle."""
        from etdb.queries.catalog.contents import program

        with self._store.reading() as connection:
            return program(connection, name)

    def sql(
        self, query: str, params: Mapping[str, Any] | Sequence[Any] | None = None
    ) -> pd.DataFrame:
        """Run one read-only statement. `params` fills `:name` or `?` placeholders."""
        from etdb.queries.sql import sql

        return sql(self._store, query, params)

    def report(
        self,
        name: str | None = None,
        *,
        baseline: str | None = None,
        history: str | None = None,
        output: str | os.PathLike[str] = "report.html",
    ) -> Path:
        """Write the findings, charts and tables as one HTML file that works offline.

        Args:
            baseline: A run or a model with which to compare times and numbers.
            history: A glob of the builds to chart, beside this one and the baseline.
            output: The file to write, whose path is returned.
        """
        from etdb.report.gather import report

        return report(self._store, name, baseline, history, output)

    def export(
        self, out: str | os.PathLike[str], name: str | None = None, *, to: str | None = None
    ) -> list[Path]:
        """Write files for other programs, and list them.

        Args:
            out: The file to write; for csv and parquet, the folder.
            name: Narrows all but csv to one model or run; by default, every model.
            to: csv for a file a table, xlsx for a workbook of summaries, perfetto for a trace, or
                parquet for a data set. By default the extension of `out` picks it, or else csv.
        """
        from etdb.export import export

        return export(self._store, out, to, name)
