"""A long campaign: `make fuzz`, or `python -m tests.fuzz --help`."""

import argparse
import random
import re
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

from tests.fuzz.capped import Finding, Worker
from tests.fuzz.targets import TARGETS
from tests.fuzz.trial import LOADED, REFUSED, run_case, warm_up

FAILED, READ = "failed", "mutants read"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
    parser.add_argument("--minutes", type=float, default=0, help="by default, one case a target")
    parser.add_argument("--targets", nargs="+", default=["*"], help="names, or patterns of them")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first one")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="for failing inputs")
    given = parser.parse_args()
    names = [name for name in TARGETS if any(fnmatch(name, glob) for glob in given.targets)]
    if not names:
        parser.error(f"the targets are {', '.join(TARGETS)}")
    tally = campaign(names, given.seed, given.minutes, given.out)
    tally["in all"] = sum(tally.values(), Counter())
    for name, counts in tally.items():
        print(f"{name:20}", *(f"{counts[key]:7,} {key}" for key in (READ, LOADED, REFUSED, FAILED)))
    return 1 if tally["in all"][FAILED] else 0


def campaign(names, first_seed, minutes, out):
    """Each target gets an equal share of the time, so that cheap ones get more cases."""
    tally = defaultdict(Counter)
    seeds = {name: count(first_seed) for name in names}
    spent = dict.fromkeys(names, 0.0)
    with Worker(warm_up) as worker:
        worker.call(int)  # So that no target is charged for its start.
        while sum(spent.values()) < 60 * minutes or len(tally) < len(names):
            name, start = min(spent, key=spent.get), time.monotonic()
            outcome, mutants = _try(worker, name, next(seeds[name]), out)
            tally[name].update({outcome: 1, READ: mutants})
            spent[name] += time.monotonic() - start
    return tally


def _try(worker, target, seed, out):
    with tempfile.TemporaryDirectory() as folder:
        try:
            return worker.call(run_case, target, seed, Path(folder))
        except Finding as finding:
            kept = shutil.copytree(folder, out / f"{target}-{seed}", dirs_exist_ok=True)
            again = f"python -m tests.fuzz --targets {target} --seed {seed}"
            (kept / "finding.txt").write_text(f"{again}\n\n{finding}", errors="replace")
            errors = re.findall(r"(?m)^(?:[\w.]+:(?= )|[\w.]+$|It ).*", str(finding))
            print(f"{kept}: {''.join(errors[-1:]):.120}", flush=True)
            return FAILED, 1


if __name__ == "__main__":
    sys.exit(main())
