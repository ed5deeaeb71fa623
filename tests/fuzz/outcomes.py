"""What a capped worker is asked to do with a file. Each gives the refusal, or else the notes."""

import etdb
from etdb.accuracy.compare.mapping_file import read_mapping
from etdb.notes import collect_notes
from tests.fuzz.trial import QUESTIONS, bench, give_as_input


def _outcome(action):
    with collect_notes() as notes:
        try:
            action()
        except etdb.InputError as error:
            return f"refused: {error.cause}"
    return " ".join(["read:", *notes])


def of_load(*paths):
    bench().start_with([])
    return _outcome(lambda: bench().db.load(*paths, model="m"))


def of_mapping(path):
    return _outcome(lambda: read_mapping(path))


def of_array(path):
    return _outcome(lambda: give_as_input(path))


def answered(folder):
    """The questions that have an answer about what was last loaded."""
    db, names = bench().db, set()
    more = [("findings", {}), ("report", {"output": folder / "report.html"})]
    more += [("export", {"out": folder / "trace.pftrace"})]
    for name, arguments in QUESTIONS + more:
        try:
            with collect_notes():
                getattr(db, name)(**arguments)
        except (etdb.UsageError, etdb.CheckError):
            continue
        names.add(name)
    return names
