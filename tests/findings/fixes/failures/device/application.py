"""Run programs in the C++ runner, and load what comes of each run into a database."""

import os
import subprocess

import torch

from tests.findings.fixes.failures.device import linking

PORTABLE = linking.shared("portable_ops_lib")
TAGS = {"device": "board"}
_SCALAR_TYPES = {torch.int8: 1, torch.int32: 3, torch.int64: 4, torch.float32: 6, torch.float64: 7}


class Device:
    def __init__(self, db, folder):
        self.db, self.folder = db, folder
        self.log = ""  # Of the latest run.
        self.fixes = []  # Of each failure so far.
        self._models = {}

    def model(self, program):
        """Load a program, if it is new, and return its model's name."""
        if program not in self._models:
            self._models[program] = name = f"build{len(self._models)}"
            self.db.load(*filter(None, [program.record, program.pte]), model=name)
        return self._models[program]

    def command(self, *inputs, link=PORTABLE, **options):
        """Return the runner's command. An option that is bytes is passed as a file.

        Its options are the files `program`, `data`, `output` and `etdump`; the bytes in
        `method_pool`, `temp_pool` and `arena`; the program's `alignment`; `method`; `iterations`;
        and `logging=0`, which drops the runtime's messages.
        """
        runner = self.folder / "runner"
        runner.write_bytes(linking.runner(link))
        runner.chmod(0o700)
        for name, value in options.items():
            if isinstance(value, bytes):
                options[name] = self.folder / name
                options[name].write_bytes(value)
        return [
            *("env", f"LD_LIBRARY_PATH={linking.LIBRARY_FOLDER}", os.fspath(runner)),
            *(f"{name}={value}" for name, value in options.items()),
            *(f"input={_as_text(each)}" for each in inputs),
        ]

    def run(self, build, *inputs, **options):
        """Return whether the run succeeded."""
        files = {name: self.folder / name for name in ("output", "etdump")}
        command = self.command(*inputs, **{"program": build.pte, **files, **options})
        ended = subprocess.run(command, cwd=self.folder, capture_output=True, check=False)
        self.log = ended.stderr.decode(errors="replace")
        return ended.returncode == 0

    def fails(self, build, *inputs, last_lines=0, **options):
        """Make a run that fails, load its log or the end of that, and return the finding."""
        assert not self.run(build, *inputs, **options)
        log = "".join(self.log.splitlines(keepends=True)[-last_lines:])
        [run] = self.db.load(log.encode(), model=self.model(build), tags=TAGS).runs
        assert "failure" in set(self.db.findings(self.model(build)).kind)
        return self.failure(build, run)

    def failure(self, build, run="failed"):
        """Return the finding for a stored run."""
        first = self.db.findings(f"{self.model(build)}@{run}").iloc[0]
        assert first.kind == "failure"
        self.fixes.append(first.fix)
        return first

    def works(self, build, *inputs, expected=None, **options):
        """Check that a run gives the eager model's output, and then that no finding stands."""
        assert self.run(build, *inputs, **options), self.log
        expected = build.eager(*inputs) if expected is None else expected
        output = bytearray((self.folder / "output").read_bytes())
        actual = torch.frombuffer(output, dtype=expected.dtype)
        torch.testing.assert_close(actual, expected.flatten())
        self.db.load(self.folder / "etdump", model=self.model(build), tags=TAGS)
        self.is_cleared(build)

    def is_cleared(self, build):
        assert "does_not_run" not in set(self.db.findings(self.model(build)).stake)


def _as_text(value):
    if not isinstance(value, torch.Tensor):
        return str(value)
    order = value.dim_order()
    dimensions = (n for each in zip(value.shape, value.stride(), order, strict=True) for n in each)
    data = value.permute(order).contiguous().numpy().tobytes()
    return " ".join(map(str, [_SCALAR_TYPES[value.dtype], value.dim(), *dimensions, *data]))
