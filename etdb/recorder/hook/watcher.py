"""Wrap ExecuTorch's export functions, and write what passes through them to the spool.

The wrappers pass every argument and result on as it is. They do not ask ExecuTorch for an ETRecord,
which would copy the weights, and make scripts such as the LLM exporter write one more file.
"""

import functools
import json
import logging
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

from etdb.log_listener import listening
from etdb.recorder.hook.spool import LOG, LOGGERS, MANIFEST, Spool, summary
from etdb.recorder.hook.written_files import noting_written_files

_FUNCTIONS = ("to_edge", "to_edge_transform_and_lower")
_METHODS = ("transform", "to_backend", "to_executorch")
#: An ETRecord's names for its graphs.
_ATEN, _EDGE, _TRANSFORMED = (
    "exported_program",
    "edge_dialect_exported_program",
    "edge_after_transform",
)
#: Marks a manager that a backend or a pass made for its own use.
_INTERNAL = "internal"


@dataclass
class _History:
    """What led to an `EdgeProgramManager`."""

    #: The file of each graph, or None if it could not be written.
    graphs: Mapping[str, str | None] = field(default_factory=dict)
    logs: tuple[str, ...] = ()
    has_unsaved_passes: bool = False
    is_lowered: bool = False
    #: The file of the maps from its first `to_executorch`. That overwrites the debug handles,
    #: so a later call's maps are wrong. A load checks that these fit the later program.
    maps: str | None = None


@dataclass
class _OpenCall:
    """A call of one of the wrapped functions that has not returned."""

    name: str
    #: None for a call that a backend or a pass makes for its own use.
    history: _History | None = None
    #: Set for a call by the script itself.
    manifest: str | None = None
    cleanup: ExitStack = field(default_factory=ExitStack)


class ExportWatcher:
    def __init__(self, folder: str) -> None:
        self._spool = Spool(folder)
        self._levels: dict[str, int] = json.loads((self._spool.folder / LOGGERS).read_bytes())
        # A manager holds the key to its history, so that a deep copy of it has the history too.
        self._attribute = f"_etdb_{self._spool.new_name('')}"
        self._histories: dict[str, _History] = {}
        self._thread = threading.local()
        self._undo = ExitStack()

    def start(self, program_module: ModuleType) -> None:
        """Wrap the functions of `executorch.exir.program._program`, until `stop`."""
        with ExitStack() as undo:
            for name in _FUNCTIONS:
                self._install(program_module, name, undo)
            for name in _METHODS:
                self._install(program_module.EdgeProgramManager, name, undo)
            undo.enter_context(noting_written_files(self._spool))
            self._undo = undo.pop_all()

    def stop(self) -> None:
        self._undo.close()

    def _install(self, owner: object, name: str, undo: ExitStack) -> None:
        """Wrap a function inside its decorator, which reaches names that were imported earlier."""
        for cell in getattr(owner, name).__closure__ or ():
            if getattr(cell.cell_contents, "__name__", None) == name:
                holder, attribute = cell, "cell_contents"
                break
        else:
            holder, attribute = owner, name
        function = getattr(holder, attribute)
        setattr(holder, attribute, self._wrap(name, function))
        undo.callback(setattr, holder, attribute, function)

    def _wrap(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            calls = vars(self._thread).setdefault("calls", [])
            calls.append(call := _OpenCall(name))
            subject = args[0] if args else kwargs.get("programs")
            try:
                with self._unnoticed(f"watch {name}"):
                    self._begin(calls, subject)
                result = function(*args, **kwargs)
                with self._unnoticed(f"keep the result of {name}"):
                    self._finish(call, subject, result)
                return result
            except BaseException as error:
                with self._unnoticed(f"keep the graphs of a failed {name}"):
                    self._write_manifest(call, error=summary(error))
                # Leave this frame out of the traceback that the script prints.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise
            finally:
                calls.pop().cleanup.close()

        return watched

    @contextmanager
    def _unnoticed(self, what: str) -> Iterator[None]:
        """Keep the errors, logs and warnings of the watcher's own work from the script."""
        disabled = logging.root.manager.disable
        # Not `catch_warnings`, after which Python shows again the warnings that it shows once.
        filters: Any = warnings.filters
        filters.insert(0, ignore := ("ignore", None, Warning, None, 0))
        logging.disable()
        try:
            with self._spool.guarded(what):
                yield
        finally:
            logging.disable(disabled)
            with suppress(ValueError):
                filters.remove(ignore)

    def _begin(self, calls: list[_OpenCall], subject: Any) -> None:
        """Save the graphs that go into the last of `calls`. `subject` is its first argument."""
        *outer, call = calls
        key = getattr(subject, self._attribute, "")
        if outer:
            is_step = [each.name for each in outer] == ["to_edge_transform_and_lower"]
            if is_step and call.name in _METHODS and key != _INTERNAL and outer[0].history:
                call.history = outer[0].history
                self._save_edge(call.name, subject, call.history)
                call.history.is_lowered |= call.name == "to_backend"
                self._write_manifest(outer[0])
            return
        if call.name in _FUNCTIONS:
            history = _History()
            programs = subject if isinstance(subject, dict) else {"forward": subject}
            self._save(history, _ATEN, programs)
        else:
            history = replace(self._histories.get(key) or _History())
            self._save_edge(call.name, subject, history)
            self._remember(subject, history)
        call.history, call.manifest = replace(history), self._spool.new_name(MANIFEST)
        call.history.is_lowered |= call.name == "to_backend"
        if call.name in ("to_edge_transform_and_lower", "to_backend"):
            self._listen(call.history, call.cleanup)
        self._write_manifest(call)  # In case a compiler crashes, or the process is killed.

    def _save_edge(self, step: str, manager: Any, history: _History) -> None:
        """Save the graphs as a step finds them, since `to_executorch` rewrites them in place."""
        programs = {method: manager.exported_program(method) for method in sorted(manager.methods)}
        if _EDGE not in history.graphs:
            self._save(history, _EDGE, programs)
        elif history.has_unsaved_passes and step != "transform":
            self._save(history, _TRANSFORMED, programs)
            history.has_unsaved_passes = False

    def _save(self, history: _History, member: str, programs: Mapping[str, Any]) -> None:
        file = None
        with self._spool.guarded(f"keep the graph {member}"):
            file = self._spool.write_graphs(member, programs)
        history.graphs = {**history.graphs, member: file}

    def _listen(self, history: _History, cleanup: ExitStack) -> None:
        log, thread = self._spool.new_name(LOG), threading.get_ident()

        def hear(logger: str, record: logging.LogRecord) -> None:
            if threading.get_ident() == thread:
                with self._spool.guarded("keep a partitioner's message"):
                    self._spool.append(log, [logger, record.getMessage()])

        history.logs += (log,)
        for logger, level in self._levels.items():
            cleanup.enter_context(listening(logger, level, functools.partial(hear, logger)))

    def _finish(self, call: _OpenCall, subject: Any, result: Any) -> None:
        if (history := call.history) is None:
            setattr(result, self._attribute, _INTERNAL)
            return
        history.has_unsaved_passes |= call.name == "transform" and not history.is_lowered
        if call.manifest is None:
            return
        if call.name != "to_executorch":
            self._remember(result, history)
            (self._spool.folder / call.manifest).unlink()
            return
        history.maps = history.maps or self._spool.write_maps(result)
        self._remember(subject, history)
        data = getattr(result, "_tensor_data", None) or {}
        self._write_manifest(
            call,
            program=self._spool.write(".pte", result.write_to_file),
            data={name: self._spool.write(".ptd", data[name].write_to_file) for name in data},
            maps=history.maps,
        )

    def _remember(self, manager: Any, history: _History) -> None:
        """Give the manager a new key, since its copies have the old one."""
        self._histories[key := self._spool.new_name("")] = history
        setattr(manager, self._attribute, key)

    def _write_manifest(self, call: _OpenCall, **outcome: object) -> None:
        """Add a line to the manifest of a call by the script. Only its last line counts."""
        if call.manifest and (history := call.history):
            graphs = [file for file in history.graphs.values() if file]
            logs = history.logs if history.is_lowered else ()
            state = {"step": call.name, "graphs": graphs, "logs": logs}
            self._spool.append(call.manifest, state | outcome)
