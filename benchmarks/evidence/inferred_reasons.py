"""Measure how often an inferred reason agrees with the one that the partitioner logged.

Each export is loaded without its log, and then with it. A logged reason is sorted into a cause by
its words, and the two agree if their causes are the same. Run it on what
`benchmarks.inputs.partitioned` wrote, or on any folders that hold model.etrecord, model.pte and a
log:

    python -m benchmarks.evidence.inferred_reasons FOLDER...
"""

import logging
import sys
import tempfile
from pathlib import Path

import pandas as pd

import etdb
from etdb.ingest.backends.refusals import logged_cause

FALLBACKS = """
select operator, op, backend, reason, inferred_cause, fallback.inferred_reason
from fallback left join silent_operator using (operator_id),
    (select min(backend) as backend from delegate)
where kind = 'ordinary' order by operator_id
"""


def compare(log: Path) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder, etdb.connect(Path(folder, "a")) as db:
        db.load(log.with_name("model.etrecord"), log.with_name("model.pte"), model="m")
        rows = db.sql(FALLBACKS)
        db.load(log, model="m")
        return rows.assign(reason=db.sql(FALLBACKS).reason, export=str(log.parent))


def score(rows: pd.DataFrame) -> str:
    inferred = rows.dropna(subset="inferred_cause")
    agreeing = (inferred.inferred_cause == inferred.reason.map(logged_cause)).sum()
    return f"{len(rows)} logged, {len(inferred)} inferred, {agreeing} agree"


def main(*folders: str) -> pd.DataFrame:
    logging.getLogger("etdb").setLevel(logging.ERROR)
    logs = sorted(log for folder in folders for log in Path(folder).rglob("partition*.log"))
    rows = pd.concat(map(compare, logs)).dropna(subset="backend")
    silent = rows[rows.reason.isna()]
    print(f"{rows.export.nunique()} exports with delegates and fallbacks")
    print(f"{len(silent)} silent fallbacks, {silent.inferred_cause.count()} with an inference")
    # A model's repeated layers would count many times.
    cases = rows.dropna(subset="reason").assign(cause=lambda rows: rows.reason.map(logged_cause))
    cases = cases.drop_duplicates(["export", "op", "cause", "inferred_cause"])
    for column in ("backend", "inferred_cause"):
        for name, own in cases.groupby(column):
            print(f"{name}: {score(own)}")
    print(f"all: {score(cases)}")
    return rows


if __name__ == "__main__":
    main(*sys.argv[1:])
