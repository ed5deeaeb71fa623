"""A short pass of the fuzzer. `make fuzz` runs a long one."""

import pytest

from etdb.ingest.importers import importers
from etdb.ingest.importers.vela import files as vela_files
from tests.fuzz import capped
from tests.fuzz.capped import Finding, Worker
from tests.fuzz.targets import TARGETS
from tests.fuzz.trial import LOADED, run_case, warm_up


@pytest.fixture(scope="module")
def fuzzer():
    with Worker(warm_up) as worker:
        yield worker


def test_every_kind_of_file_has_a_target():
    kinds = {target.kind for target in TARGETS.values()}
    not_files = {"live", "live_etrecord", "capture", "vela"}  # Vela has a kind for each file.
    assert {*importers(), *vela_files._READERS} - not_files <= kinds


@pytest.mark.parametrize("seed", [None, 0, pytest.param(1, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.slow
def test_a_mutated_file_loads_or_is_refused(fuzzer, tmp_path, name, seed):
    outcome, _ = fuzzer.call(run_case, name, seed, tmp_path / "case")
    if seed is None:  # The file is not mutated.
        assert outcome == LOADED, "if the sound file is refused, its mutants show nothing"


def test_the_worker_reports_an_exception_and_a_breach_of_each_cap():
    with Worker(cpu_seconds=0.2) as worker:
        with pytest.raises(Finding, match="ValueError"):
            worker.call(int, "x")
        with pytest.raises(Finding, match="s of CPU"):
            worker.call(sum, range(10**12))
        with pytest.raises(Finding, match="MemoryError"):
            worker.call(bytearray, capped.MEMORY_BYTES)
        assert worker.call(int, "1") == 1
