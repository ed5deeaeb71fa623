"""One of the builds or runs that are compared, with the figures that its files give."""

import sqlalchemy as sa

from etdb.notes import warn
from etdb.queries.catalog.builds import read_build, read_methods
from etdb.queries.failures.wording import failures_of, summary
from etdb.queries.memory.by_part import caveats
from etdb.queries.memory.ram import read_ram
from etdb.store import names
from etdb.store import schema as s
from etdb.text.numbers import counted


class Candidate:
    def __init__(self, connection: sa.Connection, name: str, method: str | None) -> None:
        self.name = name
        self.model, self.named_run = names.find(connection, name)
        #: The named run, or else all the model's, oldest first.
        self.runs = (
            [self.named_run] if self.named_run else list(names.runs_of(connection, self.model.id))
        )
        #: Why it cannot be used at all, if its run failed or gave wrong outputs.
        self.failure = self._failure(connection)
        #: Why a figure is missing, or is only a bound.
        self.notes: list[str] = [self.failure] if self.failure else []

        build = read_build(connection, self.model.id)
        methods = {row.method: row for row in read_methods(connection, [self.model.id])}
        self.methods = set(methods)
        paths = sa.select(s.module.c.path).where(s.module.c.model_id == self.model.id)
        #: Its modules' paths. It has none unless a graph is loaded.
        self.modules: set[str] = set(connection.scalars(paths)) - {""}
        self.bytes: int | None = build.bytes
        counts = next((row for name, row in methods.items() if name == method), build)
        self.delegated_pct: float | None = counts.delegated_pct
        self.ram = read_ram(connection, self.model.id, method, self.named_run)
        if build.loaded_bytes is None:
            self.notes.append("no size or RAM: load its .pte")
        elif build.bytes is None:
            weights = counted(build.missing_weights, "weight")
            self.notes.append(f"no size: load the .ptd that holds {weights} of it")
        if self.delegated_pct is None:
            self.notes.append("no delegation: `etdb delegation` says what it needs")
        if self.ram and self.ram.unknown:
            self.notes.append("its RAM is a lower bound")
            for caveat in caveats(self.ram):
                warn(f"in {name}, {caveat}")

    def is_other_network(self, other: "Candidate") -> bool:
        """Return whether they share under half of the modules of the one that has fewer."""
        return 2 * len(self.modules & other.modules) < min(len(self.modules), len(other.modules))

    def _failure(self, connection: sa.Connection) -> str | None:
        failed = names.failed_runs(connection, self.model.id)
        working = [run.id for run in self.runs if run.id not in failed]
        if self.runs and not working:
            return f"its run failed: {summary(failures_of(connection, self.runs[-1].id))}"
        c = s.test_result.c
        for run_id in reversed(working):
            query = sa.select(c.verdict).where(c.run_id == run_id, c.verdict != "not checked")
            if verdicts := list(connection.scalars(query)):
                if wrong := verdicts.count("failed"):
                    checked = counted(len(verdicts), "output")
                    return f"wrong outputs: {wrong:,} of {checked} failed the test in `etdb run`"
                break
        return None
