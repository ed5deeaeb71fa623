"""The Python API. Each method holds its documentation, and calls the code that does the work.

Imports are inside the methods, so that `import etdb` is fast and a load needs no pandas.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from etdb.errors import explaining_lack_of_memory
from etdb.gc_pause import collector_paused
from etdb.results import DelegationInfo, LoadResult, Node, keeps_warnings

if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from datetime import date, timedelta
    from pathlib import Path

    import pandas as pd
    from numpy.typing import NDArray


def connect(path: str | os.PathLike[str]) -> Database:
    """Open the file at `path`, or a `postgresql://` URL. The first load creates the database.

    With `":memory:"`, nothing is saved: the database lasts as long as the object returned.
    """
    return Database(path)


def _as_text(tags: Mapping[str, object] | None) -> dict[str, str]:
    return {str(name): str(value) for name, value in (tags or {}).items()}


def _as_tuple(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _as_counts(counts: int | Sequence[int] | None) -> tuple[int, ...]:
    return () if counts is None else tuple(counts) if isinstance(counts, Iterable) else (counts,)


def _explaining_lack_of_memory(cls: type[Database]) -> type[Database]:
    """Make every public method raise `OutOfMemoryError`, whichever library failed to allocate."""
    for name, method in list(vars(cls).items()):
        if callable(method) and not name.startswith("_"):
            setattr(cls, name, explaining_lack_of_memory()(method))
    return cls


@_explaining_lack_of_memory
class Database:
    """An etdb database. Get one from `etdb.connect`.

    A method's `name` argument is `MODEL` or `MODEL@RUN`. In a question about one model, it may be
    left out if the database holds only one. An answer's `attrs["warnings"]` lists what could make
    it mislead, such as a run that was slowed by logging values.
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
        prompt_tokens: int | Sequence[int] | None = None,
        replace: bool = False,
        progress: Callable[[str], None] | None = None,
    ) -> LoadResult:
        """Store files, folders, bytes or live objects in one transaction.

        Args:
            inputs: In any order: ETRecords, .pte, .ptd, .pt2 and .tosa files, bundled programs,
                ETDumps, console and partitioner logs, Vela's reports and msprobe's folders,
                recognised by content; an `ExportedProgram`, `fx.GraphModule`,
                `EdgeProgramManager`, `ExecutorchProgramManager`, `ETRecord` or `BundledProgram`.
            model: The model to store them under. By default it is named after the folder or the
                first file, and an ETDump on its own joins the one model that it matches.
            run: A name for the run; by default, its file's name.
            stage: The export stage to store a .pt2 or a live graph as. By default it is inferred
                from the graph: aten, quantized, edge, lowered or final.
            method: The method that a run or a graph belongs to, if the files do not say.
            tags: Tags for the runs in this load, or for the model if there is no run.
            debug_buffer: An ETDump's logged values; by default `X.debug.bin` beside `X.etdp`.
            time_unit: The unit of the timestamps: ns, us, ms, s or cycles. By default ns is
                assumed, or cycles in a console log.
            clock_hz: The clock rate, to convert cycles to milliseconds.
            prompt_tokens: The length of the prompt in an LLM's dump, or of each turn's. It divides
                the iterations into prefill and decode.
            replace: Delete stored data that conflicts with these inputs, and what depends on it.
            progress: Called with a short description as each step begins.
        """
        with collector_paused(progress) as report_step:
            from etdb.ingest.importers.options import LoadOptions
            from etdb.ingest.load import load
            from etdb.questions.registry import answerable

            options = LoadOptions(
                model=model,
                run=run,
                stage=stage,
                methods=_as_tuple(method),
                tags=_as_text(tags),
                debug_buffer=debug_buffer,
                time_unit=time_unit,
                clock_hz=clock_hz,
                prompt_tokens=_as_counts(prompt_tokens),
                replace=replace,
            )
            return load(self._store, inputs, options, report_step, answerable)

    def record(
        self, *, model: str | None = None, tags: Mapping[str, object] | None = None
    ) -> AbstractContextManager[list[LoadResult]]:
        """Store each program that a `with` block exports, with its graphs and reasons.

            with db.record(model="mv2") as stored:
                to_edge_transform_and_lower(...).to_executorch()

        When the block ends, even by an error, `stored` gets a result for each model. A name that
        holds another build gets a number, as in `mv2-2`.

        Args:
            model: The model's name, or the start of each name if there are several programs. By
                default a model is named after the file that its program was saved to.
            tags: Tags for the models.
        """
        from etdb.ingest.importers.options import LoadOptions
        from etdb.recorder.session import record_block

        return record_block(self._store, LoadOptions(model=model, tags=_as_text(tags)))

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
            module: A `torch.nn.Module`. It runs in its current train or eval mode, unmodified.
            inputs: A tuple or list of its positional arguments, or a single argument.
            model: The model that the run belongs to; by default, the module's class name.
            run: A name for the run; by default, capture.
            tensors: Store the full tensors, not only their statistics.
            kwargs: The module's keyword arguments.
            tags: Tags for the run.
            replace: Overwrite a different run that has the same name.
        """
        from etdb.extras import require

        require("torch", "torch")
        from etdb.ingest.importers.live.capture import capture

        recording = capture(module, inputs, kwargs or {}, tensors, run)
        return self.load(recording, model=model, run=run, tags=tags, replace=replace)

    @keeps_warnings
    def profile(
        self,
        module: object,
        inputs: object = (),
        *,
        model: str | None = None,
        recipes: object = ("xnnpack", "xnnpack-int8", "xnnpack-dynamic-int8"),
        kwargs: Mapping[str, Any] | None = None,
        calibration: Iterable[Any] | None = None,
        dynamic_shapes: Any = None,
        iterations: int | None = None,
        threads: int | None = None,
        timeout: float = 600.0,
        tags: Mapping[str, object] | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> pd.DataFrame:
        """Build an eager model by each recipe, store and run the builds, and `compare` them.

        Each build is stored as `MODEL-RECIPE` when it is finished, with the eager outputs as its
        test case. A recipe that fails is a row with the reason in `note`. `attrs["logs"]` has what
        ExecuTorch printed for each, and the traceback.

        Args:
            module: A `torch.nn.Module`. A copy is used, in eval mode.
            inputs: A tuple or list of its positional arguments, or a single argument. The builds
                are exported, timed and checked on these.
            model: The start of the builds' names; by default, the module's class name.
            recipes: A list of names: portable, xnnpack, xnnpack-int8, xnnpack-dynamic-int8,
                xnnpack-8da4w, vulkan, coreml, or an Ethos-U target such as ethos-u55-128. Your own
                is `{"NAME": recipe}`, with a partitioner, `[quantizer, partitioner]` or an
                `ExportRecipe`.
            kwargs: The module's keyword arguments.
            calibration: Inputs for static quantization: a list, or an iterable that is read once.
                By default the example alone is used, and the error is optimistic.
            dynamic_shapes: As for `torch.export.export`.
            iterations: How many times each build runs; by default 10.
            threads: The size of the runtime's thread pool.
            timeout: The time limit for each build's run, in seconds.
            tags: Tags for the builds and their runs.
            progress: Called with a line as each step begins; by default, it is printed on stderr.
        """
        from etdb.profiling.quiet import import_exporter

        import_exporter()
        from etdb.profiling.answer import ProfileOptions, profile

        options = ProfileOptions(
            *(model, recipes, kwargs or {}, calibration, dynamic_shapes),
            *(iterations, threads, timeout, _as_text(tags), progress),
        )
        return profile(self._store, module, inputs, options, self.run, self.compare)

    def models(self, name: str | None = None) -> pd.DataFrame:
        """List what is stored: a row for each run, and for each model without a run.

        With a `name`, list that model's methods, inputs, outputs, backends, runs and files.
        """
        from etdb.queries.catalog.models import inventory, models

        with self._store.reading() as connection:
            return models(connection) if name is None else inventory(connection, name)

    def tag(
        self,
        name: str,
        tags: Mapping[str, object] | None = None,
        *,
        remove: str | Sequence[str] = (),
    ) -> pd.DataFrame:
        """Set or remove tags of a model or a run, and return the tags that it then has."""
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
        """Delete models or runs, free their disk space, and return what was deleted.

        Args:
            name: With `where` or `older_than` it may contain * and ?, or be left out. A model is
                then deleted only if it matches too, and has no run left.
            where: Delete only what has all of these tags.
            older_than: An age such as "30d", or a date such as "2026-01-31", in UTC.
            dry_run: Only return what would be deleted.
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
        """Copy other databases into this one, in one transaction. They are not changed.

        The result has a row for each of their models, files, runs and saved comparisons, whose
        `outcome` is added, updated or already there.

        Args:
            others: Paths or postgresql:// URLs.
            rename: New names for their models. A key is `OLD`, or `OLD@OTHER` for one database.
            progress: Called with a short description as each step begins.
        """
        from etdb.merge import merge

        return merge(self._store, others, rename or {}, progress or (lambda step: None))

    @keeps_warnings
    def delegation(
        self,
        name: str | None = None,
        *,
        by: str = "op_type",
        method: str | None = None,
        fold: bool = False,
    ) -> pd.DataFrame:
        """Count the nodes inside and outside delegates.

        Args:
            by: op_type, method, backend, delegate, module or operator; or backend_op, for the
                operations in the delegates' compiled blobs.
            method: Count only this method; by default, all.
            fold: Merge repeated blocks into one row, such as `layers.*.mlp`.
        """
        from etdb.queries.delegation.answer import delegation

        with self._store.reading() as connection:
            return delegation(connection, name, by, method, fold=fold)

    def delegation_info(
        self, name: str | None = None, *, method: str | None = None
    ) -> DelegationInfo:
        """Return the delegation counts in the form of ExecuTorch's `get_delegation_info`."""
        from etdb.queries.delegation.answer import delegation_info

        with self._store.reading() as connection:
            return delegation_info(connection, name, method)

    @keeps_warnings
    def latency(
        self,
        name: str | None = None,
        *,
        by: str = "op_type",
        method: str | None = None,
        warmup: int = 0,
        iterations: str | int | Sequence[int] | None = None,
        depth: int | None = None,
        phase: str | None = None,
        fold: bool = False,
    ) -> pd.DataFrame:
        """Show where the time goes, slowest median first.

        `typical_share_pct` is a row's median over its method's, and `share_pct` the same of their
        means. By module, these are of its own time, and `total_p50_ms` adds its submodules'. Where
        the timer was too coarse, a time of 0 stands for less than the row's `resolution_ms`.

        Args:
            by: op_type, instruction, operator, module, source, backend or method, whose `mean_ms`
                adds up to the method's; or iteration or event, which list what was recorded.
            method: Show only this method; by default, all.
            warmup: Skip this many of each method's first iterations.
            iterations: Use only these, counted from 0: a range, a list of numbers, or text such as
                "3-10", which includes both ends, "3-", "0,2,4" or "0-18:2".
            depth: With `by="module"`, merge modules below this depth.
            phase: Only this phase of an LLM's run: prefill or decode. By default each is shown.
            fold: Merge repeated blocks into one row, such as `layers.*.mlp`.
        """
        from etdb.queries.latency.answer import latency

        with self._store.reading() as connection:
            return latency(
                connection, name, by, method, warmup, depth, iterations, phase=phase, fold=fold
            )

    @keeps_warnings
    @collector_paused()
    def findings(self, name: str | None = None, *, baseline: str | None = None) -> pd.DataFrame:
        """Say what to change first: a row for each finding, with its source line and its `fix`.

        `attrs["summary"]` has the facts in one line, and `attrs["unchecked"]` what the loaded files
        cannot show.

        Args:
            baseline: A run or model to compare times and values with.
        """
        from etdb.findings.answer import findings_with_notes

        with self._store.reading() as connection:
            return findings_with_notes(connection, name, baseline)

    @keeps_warnings
    def diff(
        self,
        base: str,
        new: str,
        *,
        by: str = "module",
        method: str | None = None,
        warmup: int = 1,
        iterations: str | int | Sequence[int] | None = None,
        depth: int | None = None,
        fail_above: float | None = None,
        strict: bool = False,
        phase: str | None = None,
        fold: bool = False,
        of: str = "time",
    ) -> pd.DataFrame:
        """Compare two runs' median times, or two builds' size or RAM, largest change first.

        The frame's `attrs` hold a `headline`, `warnings`, and the `changes` in each method's total
        time, delegates and fallbacks as (what, base, new). `lines` has the same changes as text.
        `gate` is "passes", "fails" or "cannot judge", or None without `fail_above`.

        Args:
            by: module, op_type, backend or method.
            method: Compare only this method; by default, all.
            warmup: Skip this many of each method's first iterations.
            iterations: Use only these, on both sides, as in `latency`.
            depth: With `by="module"`, merge modules below this depth.
            fail_above: The percentage by which a method's total time, the size or the RAM may rise.
            strict: With `fail_above`, also fail if the runs cannot show a method to be within it.
            phase: Only this phase of an LLM's run: prefill or decode. By default each is shown.
            fold: Merge repeated blocks into one row, such as `layers.*.mlp`.
            of: time, size or memory. The last two go by module, and need no run.

        Raises:
            CheckError: If a method is slower by more than `fail_above`, and beyond the noise, or
                the size or RAM grew by more; or, with `strict`, if that cannot be judged. The frame
                is in its `results`.
        """
        from etdb.queries.diff.answer import DiffOptions, diff

        options = DiffOptions(
            by, method, warmup, depth, fail_above, iterations, strict, phase, fold, of
        )
        with self._store.reading() as connection:
            return diff(connection, base, new, options)

    def compare(
        self,
        *names: str,
        by: str = "name",
        method: str | None = None,
        warmup: int = 0,
        iterations: str | int | Sequence[int] | None = None,
        phase: str | None = None,
        depth: int | None = None,
        fold: bool = False,
    ) -> pd.DataFrame:
        """Put builds or runs side by side: time, size, RAM, delegation and error.

        `standing` is "unbeaten" if no other is as good on every count and better on one, and
        `note` says why a figure is missing. The frame's `attrs` hold a `headline`, the name to
        `pick` or None, the `error_basis` and `warnings`.

        Args:
            names: Each MODEL or MODEL@RUN; by default, all the models.
            by: name, or module for each layer's time under each name.
            method: Only this method; by default, one call of each.
            warmup: Skip this many of each method's first iterations.
            iterations: Use only these, as in `latency`.
            phase: Only this phase of an LLM's run: prefill or decode.
            depth: With `by="module"`, merge modules below this depth.
            fold: With `by="module"`, merge repeated blocks into one row.
        """
        from etdb.queries.compare.answer import compare

        with self._store.reading() as connection:
            return compare(connection, names, by, method, warmup, iterations, phase, depth, fold)

    @keeps_warnings
    def history(
        self,
        models: str | None = None,
        *,
        where: Mapping[str, object] | None = None,
        by: str | None = None,
        module: str | None = None,
        method: str | None = None,
        phase: str | None = None,
    ) -> pd.DataFrame:
        """List latency, delegation, size and memory in the order of loading; mark each `change`.

        The frame's `attrs` hold a `headline`, and `lines` on the changes in latency.

        Args:
            models: A case-sensitive glob, such as `mv2-*`; by default, all.
            where: The tags that a run, or its model, must have.
            by: A tag, such as device. Each of its values gets a separate series.
            module: Track the time of this module and all it calls, instead of the method's.
            method: Show only this method; by default, all.
            phase: Only this phase of an LLM's run: prefill or decode. By default each is shown.
        """
        from etdb.queries.history.answer import history

        with self._store.reading() as connection:
            return history(connection, models, _as_text(where), by, module, method, phase=phase)

    @keeps_warnings
    def run(
        self,
        name: str | None = None,
        *,
        method: str | None = None,
        inputs: Sequence[Any] = (),
        prompt_tokens: int | None = None,
        decode_tokens: int | None = None,
        prompt_ids: Sequence[int] | str | os.PathLike[str] | None = None,
        iterations: int | None = None,
        threads: int | None = None,
        intermediates: bool = False,
        rtol: float | None = None,
        atol: float | None = None,
        seed: int = 0,
        timeout: float = 600.0,
        runner: str | Sequence[str | os.PathLike[str]] | None = None,
        time_unit: str | None = None,
        clock_hz: float | None = None,
        run: str | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> pd.DataFrame:
        """Run the stored program here or on a device, store the profile, and check its outputs.

        An LLM with no other inputs prefills a prompt and decodes greedily, after a warm-up pass.
        The peak RAM is in `attrs["peak_ram_bytes"]`, which is None where it cannot be measured.

        Args:
            method: Run only this method; by default, all that have instructions.
            inputs: An array, tensor or .npy file for each input, or one .npz file. By default the
                bundled test cases are used, or else random values from `seed`.
            prompt_tokens: The length of an LLM's prompt. By default all of `prompt_ids`, or else
                64 ids from `seed`; 8 with `intermediates`.
            decode_tokens: The decode steps after it. By default 128, or 3 with `intermediates`.
            prompt_ids: The prompt's token ids: a list, an array, or a .npy or text file.
            iterations: How many times each method runs. It cycles through its cases, and runs each
                at least once. By default 10, or once per case with `intermediates`. For an LLM,
                how many times the whole generation runs; by default once.
            threads: The size of the runtime's thread pool; by default, one for each logical core.
            intermediates: Log every kernel's and delegate's outputs, for `accuracy`.
            rtol: With `atol`, how far each element may be from the expected one, as in
                `numpy.allclose`. The default depends on the dtype.
            timeout: The time limit, in seconds.
            runner: Your own command that runs the program, as a string or a list of words. No shell
                reads it. etdb fills in {program} and {etdump}, and any of {inputs}, {outputs},
                {data}, {debug_buffer}, {method}, {iterations} and {threads}.
            time_unit: The unit of a runner's timestamps, as in `load`.
            clock_hz: The rate of a runner's clock, to turn cycles into ms.
            run: A name for the new run; by default, host, or device with a `runner`.
            tags: Tags for the run, in addition to its host, CPU, threads and versions.

        Raises:
            CheckError: If a case fails. The run is stored, and the frame is in `results`.
            RunError: If the program cannot run. If the runtime or the runner failed, the message
                says where and why, and a failed run is stored.
        """
        from etdb.accuracy.compare.tolerance import Tolerance
        from etdb.runner.device.command import RunnerCommand
        from etdb.runner.device.run import run_on_device
        from etdb.runner.llm.prompt import TokenOptions
        from etdb.runner.options import RunOptions
        from etdb.runner.run import run as execute

        given = inputs if isinstance(inputs, list | tuple) else [inputs]
        labels = _as_text(tags)
        bounds = Tolerance(rtol, atol)
        tokens = TokenOptions(prompt_tokens, decode_tokens, prompt_ids)
        calls = (method, given, iterations, intermediates)
        options = RunOptions(
            *calls, bounds, seed, timeout, run, labels, tokens, threads, time_unit, clock_hz
        )
        if runner is not None:
            return run_on_device(self._store, name, RunnerCommand(runner), options)
        return execute(self._store, name, options)

    @collector_paused()
    @keeps_warnings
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
        """Find the first layer whose outputs diverge from a reference's, and mark it as `cause`.

        With no `reference`, a device's run is compared with its exported graph. Rows are in the
        order in which the nodes finished. A row is the cause only on evidence about that layer;
        otherwise the column `blame` marks a region, or drift. The frame's `attrs` give the verdict
        in `headline` and `lines`, and list the `suspects` and what is `unchecked`.

        Args:
            by: node, tensor or unmatched.
            match: How nodes are paired: auto, which follows renamed layers, exact or fuzzy.
            mapping: A YAML file that maps the run's layer names to the reference's.
            rtol: The tolerance relative to a tensor's magnitude. The default depends on the dtype.
            atol: The absolute tolerance added to that. The default depends on the dtype.
            fail: Raise if values diverge, or a part that could hide a fault was not checked.
            save: Store the results in the tables comparison, node_result and tensor_result.

        Raises:
            CheckError: If `fail` is set and the comparison fails. The frame is in its `results`.
        """
        from etdb.accuracy.answer import AccuracyOptions, accuracy
        from etdb.accuracy.compare.tolerance import Tolerance

        layers = None
        if mapping is not None:
            from etdb.accuracy.compare.mapping_file import read_mapping

            layers = read_mapping(mapping)
        options = AccuracyOptions(by, match, layers, Tolerance(rtol, atol), fail)
        return accuracy(self._store, name, reference, options, save)

    @keeps_warnings
    def quantization(
        self,
        name: str | None = None,
        reference: str | None = None,
        *,
        by: str = "quantizer",
        inputs: Sequence[Any] = (),
        method: str | None = None,
        target: float | None = None,
        save: bool = False,
        list_only: bool = False,
        fold: bool = False,
        progress: Callable[[str], None] | None = None,
    ) -> pd.DataFrame:
        """List the quantized activations and weights, most harmful to the outputs first.

        With torch, the ETRecord's graph is evaluated here. `harm_pct` is a quantizer's estimated
        share of the outputs' squared error, and `sqnr_db`, `clipped_pct` and the worst channel are
        measured on its own tensor. The frame's `attrs` then hold a `headline`, `lines`, and the
        outputs' `relative_error`. Without torch or inputs, those columns are null.

        Args:
            reference: The float build, for the weights whose float values the record lacks.
            by: quantizer or module; or output, for each output's error, and for logits the top-1
                agreement and the KL divergence.
            inputs: A list of cases. A case is a tuple of arrays or tensors, a .npz file, or an
                array or .npy file for each input in turn. A folder gives a case for each file or
                subfolder. By default, the bundled cases or the record's own inputs are used.
            method: Only this method. By default all are listed, and forward is ranked.
            target: Return the layers to keep in float for a relative error of at most this. The
                `attrs` then hold `layers`, `is_reached`, and `code` to run on the quantizer.
            save: Store the ranking, the outputs' errors and any advice, replacing the method's
                earlier result.
            list_only: Evaluate nothing.
            fold: Merge repeated blocks into one row, such as `layers.*.mlp`.
            progress: Called with a line of text, which has a bar, as each input begins.
        """
        from etdb.quantization.answer import QuantizationOptions, quantization

        given = inputs if isinstance(inputs, list | tuple) else [inputs]
        options = QuantizationOptions(
            reference, by, given, method, list_only, progress, target, save, fold=fold
        )
        return quantization(self._store, name, options)

    @keeps_warnings
    def llm(
        self, name: str | None = None, *, by: str = "phase", method: str | None = None
    ) -> pd.DataFrame:
        """Give an LLM's tokens a second in each phase, and say how decode slows with position.

        `attrs["headline"]` and `attrs["lines"]` have the answer in words. The column `basis` says
        whether times are the runner's wall clock or the time in the model.

        Args:
            by: What a row is: phase, generation, position (a band of decode steps) or module (a
                folded layer, with what it gains in 100 positions).
            method: Show only the tokens that this method processed; by default, all.
        """
        from etdb.queries.llm.answer import llm

        with self._store.reading() as connection:
            return llm(connection, name, by, method)

    @keeps_warnings
    def fallbacks(
        self,
        name: str | None = None,
        *,
        by: str = "operator",
        method: str | None = None,
        warmup: int = 0,
        iterations: str | int | Sequence[int] | None = None,
        phase: str | None = None,
        fold: bool = False,
    ) -> pd.DataFrame:
        """List the operators left on the CPU, slowest first, or in graph order with no run.

        The `reason` comes from a partitioner's log that was loaded: see `etdb.collect_reasons`.

        Args:
            by: `operator`, or `cause`: an operator with the fallbacks that exist only because of
                it, its fix, and the most that the fix could save.
            method: Show only this method; by default, all.
            warmup: Skip this many of each method's first iterations.
            iterations: Use only these, as in `latency`.
            phase: Only this phase of an LLM's run: prefill or decode. By default each is shown.
            fold: Merge repeated blocks into one row, such as `layers.*.mlp`.
        """
        from etdb.queries.fallbacks.answer import fallbacks

        with self._store.reading() as connection:
            return fallbacks(
                connection, name, method, warmup, iterations, by=by, phase=phase, fold=fold
            )

    @keeps_warnings
    def graph(
        self,
        name: str | None = None,
        *,
        table: str = "operators",
        stage: str | None = None,
        method: str | None = None,
        verbose: bool = False,
        phase: str | None = None,
    ) -> pd.DataFrame:
        """Show a graph as a table, with timings where there is a run.

        Args:
            table: operators, values, graphs or summary; or stages, which counts each type of
                operator at every stage.
            stage: By default, the one that delegation and timings refer to, or else the latest.
            method: Show only this method; by default, all.
            verbose: Add the parent, counts, shapes and timings.
            phase: The phase of an LLM's run whose times to show; by default, decode.
        """
        from etdb.queries.graph.answer import graph

        with self._store.reading() as connection:
            return graph(connection, name, table, stage, method, verbose, phase)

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

    @keeps_warnings
    def size(
        self, name: str | None = None, *, by: str = "section", fold: bool = False
    ) -> pd.DataFrame:
        """Show what takes the space in the model's .pte and .ptd files, largest first.

        Args:
            by: section, tensor, module or delegate; or kernel, to list the kernels it calls.
            fold: Merge repeated blocks into one row, such as `layers.*.mlp`.
        """
        from etdb.queries.size.answer import size

        with self._store.reading() as connection:
            return size(connection, name, by, fold=fold)

    @keeps_warnings
    def memory(
        self,
        name: str | None = None,
        *,
        by: str = "arena",
        method: str | None = None,
        fold: bool = False,
    ) -> pd.DataFrame:
        """Show the program's planned memory and what is live at its peak, or all its RAM.

        Args:
            by: arena, tensor or instruction; module, for what each holds at the peak; or part, for
                all the RAM, with its total in `attrs["headline"]`.
            method: Show only this method; by default, all.
            fold: Merge repeated blocks into one row, such as `layers.*.mlp`.
        """
        from etdb.queries.memory.answer import memory

        with self._store.reading() as connection:
            return memory(connection, name, by, method, fold=fold)

    @keeps_warnings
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
        max_fallbacks: int | None = None,
        max_latency: float | None = None,
        min_tokens_per_s: float | None = None,
        phase: str | None = None,
        max_ram: int | str | None = None,
        operators: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    ) -> pd.DataFrame:
        """Check a model's operators, size and speed, and return each check's result.

        An operator can be written `torch.ops.aten.select.int`, `aten.select.int` or
        `aten_select_int`, with or without its overload. `executorch_call_delegate` counts delegate
        calls. The stages lowered and final do not contain the operators inside delegates.

        Args:
            stage: By default, the one that delegation and timings refer to, or else the latest.
            method: Check only this method; by default, all of them together.
            has: Operators that must occur.
            has_not: Prefixes that no operator may start with.
            count: The exact number of times that each operator must occur.
            min_delegated: The minimum percentage of nodes that are delegated.
            max_delegates: The maximum number of delegate calls.
            max_size: The maximum size of the .pte and .ptd together, such as 2**19 or "2MB".
            max_memory: The maximum planned memory of any one method.
            max_fallbacks: The maximum number of operators on the CPU, apart from custom kernels,
                asserts and arithmetic on sizes.
            max_latency: The maximum median time of any method, in milliseconds. For an LLM it is
                the time of a decode step, or of a whole prompt.
            min_tokens_per_s: The minimum rate of an LLM's run, as `llm` gives it.
            phase: The phase that those two judge: decode, the default, or prefill.
            max_ram: The maximum of all the RAM that `memory(by="part")` adds up. It fails while a
                part that could be large is unknown.
            operators: Files that together must list every kernel that the program calls, one for
                each library of a build: a selected_operators.yaml, a functions.yaml, or names.

        Raises:
            CheckError: An `AssertionError`, if a check fails or the files cannot decide it.
        """
        from etdb.queries.check.answer import Assertions, check

        wanted = Assertions(
            has=_as_tuple(has),
            has_not=_as_tuple(has_not),
            count=count or {},
            min_delegated=min_delegated,
            max_delegates=max_delegates,
            max_size=max_size,
            max_memory=max_memory,
            max_fallbacks=max_fallbacks,
            max_latency=max_latency,
            min_tokens_per_s=min_tokens_per_s,
            phase=phase,
            max_ram=max_ram,
            operators=[operators] if isinstance(operators, str | os.PathLike) else operators,
        )
        with self._store.reading() as connection:
            return check(connection, name, stage, method, wanted)

    def counters(self, name: str | None = None, *, method: str | None = None) -> pd.DataFrame:
        """List a run's hardware counters, totals and pool sizes.

        `attrs["lines"]` states the main ones in words, and `attrs["caveats"]` what is in doubt.
        """
        from etdb.queries.counters.answer import counters

        with self._store.reading() as connection:
            return counters(connection, name, method)

    def roofline(
        self,
        name: str | None = None,
        *,
        by: str = "module",
        method: str | None = None,
        phase: str | None = None,
        fold: bool = False,
        peak_gflops: float | Mapping[str, float] | None = None,
        peak_gb_per_s: float | None = None,
    ) -> pd.DataFrame:
        """Give each layer's FLOPs and bytes and, with a run, its rates and what limits it.

        `attrs["headline"]` and `attrs["lines"]` sum it up, and give the roofs that were used.

        Args:
            by: module, op_type or operator.
            peak_gflops: The device's peak in GFLOP/s, or one for each precision, as in
                `{"float32": 90, "int8": 350}`. By default, the best rates of the run.
            peak_gb_per_s: Its memory's bandwidth, likewise.
        """
        from etdb.queries.roofline.answer import roofline

        with self._store.reading() as connection:
            peaks = peak_gflops, peak_gb_per_s
            return roofline(connection, name, by, method, phase, fold, *peaks)

    def needs(
        self, name: str | None = None, *, by: str = "kernel", method: str | None = None
    ) -> pd.DataFrame:
        """List what an application needs to load a program. A .pte is enough.

        `attrs["lines"]` says what to do, and `attrs["release"]` names the release of ExecuTorch
        whose libraries were consulted.

        Args:
            by: kernel (and backend), library, file (each .ptd) or input (and output).
        """
        from etdb.queries.needs.answer import needs

        with self._store.reading() as connection:
            return needs(connection, name, by, method)

    def tests(
        self, name: str | None = None, *, by: str = "value", method: str | None = None
    ) -> pd.DataFrame:
        """List a bundle's test inputs and expected outputs. `by="attachment"` lists metadata."""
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

    @collector_paused()
    def report(
        self,
        name: str | None = None,
        *,
        baseline: str | None = None,
        history: str | None = None,
        compare: str | Sequence[str] = (),
        output: str | os.PathLike[str] = "report.html",
    ) -> Path:
        """Write the findings, charts and tables as one HTML file that works offline.

        Args:
            baseline: A run or model to compare times and values with.
            history: A glob of further models whose history to chart.
            compare: Runs, models or globs to show side by side with this one. By default, the
                models that have its test case, or its modules, inputs and outputs.
            output: The file to write, whose path is returned. A notebook shows it as the report.
        """
        from etdb.report.gather import report

        others = [compare] if isinstance(compare, str) else compare
        return report(self._store, name, baseline, history, others, output)

    def export(
        self, out: str | os.PathLike[str], name: str | None = None, *, to: str | None = None
    ) -> list[Path]:
        """Write files for other tools, and return their paths.

        Args:
            out: The file to write; for csv, parquet and model-explorer, the folder.
            name: Export only this model or run; by default, all. Not for csv.
            to: csv (a file for each table), xlsx (a workbook of summaries), perfetto (a trace),
                parquet (a data set) or model-explorer (the graphs' file, then its overlays). By
                default it follows the extension of `out`, or is csv.
        """
        from etdb.export import export

        return export(self._store, out, to, name)
