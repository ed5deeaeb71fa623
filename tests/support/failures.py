"""The recorded logs of failed runs, and the programs that they are of."""

import re

from tests.support.cases import DATA

FAILURES = DATA / "failures"


def log_of(name):
    [path] = FAILURES.glob(f"*/{name}.log")
    return path


def text_of(name):
    return log_of(name).read_text(encoding="utf-8")


def build_of(name):
    """The record and the program that a log is of."""
    folder = log_of(name).parent
    home = folder if (folder / "model.pte").exists() else DATA / folder.name
    return [home / "model.etrecord", home / "model.pte"]


def messages_of(name):
    """Each message of a log: its level, its file and line, and its text."""
    return re.findall(r"(?m)^(\w) \S+ executorch:(\S+)\] (.*)", text_of(name))


def load_failure(db, name, model="m", **options):
    """Load a log with its build, and return the run's first row of the view `failure`."""
    [run] = db.load(*build_of(name), log_of(name), model=model, **options).runs
    return failure_rows(db, model, run)[0]


def failure_rows(db, model="m", run=None):
    rows = db.sql("select * from failure order by run_id, position")
    rows = rows[(rows["model"] == model) & (rows["run"] == run if run else True)]
    return list(rows.astype(object).where(rows.notna(), None).itertuples())
