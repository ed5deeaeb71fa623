"""Runs that have phases: a recorded chat, and made-up ones whose calls have known times."""

from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.load import load
from etdb.ingest.records.phases import PhasedCall
from tests.support.cases import DATA
from tests.support.retimed import retimed

#: A 2-layer Llama: one prefill of 40 tokens, then 12 decode steps.
CHAT = [DATA / "llm" / name for name in ("model.etrecord", "model.pte", "chat.etdp")]
_CASE = "cnn_xnnpack"


def load_chat(db):
    db.load(*CHAT, model="llama", prompt_tokens=40)
    return db


def turn(chunks, steps, position=0, is_warmup=False):
    """The calls of one prompt, in chunks of these sizes, and of its reply."""
    calls = []
    for phase, tokens in [("prefill", size) for size in chunks] + [("decode", 1)] * steps:
        calls.append(PhasedCall(phase, tokens, position, is_warmup))
        position += tokens
    return calls


def load_calls(db, calls, slowness):
    """Load a run of these calls. Each takes `slowness(call)` times as long as one real call."""
    files = [DATA / _CASE / name for name in ("model.etrecord", "model.pte")]
    dump = retimed(_CASE, tuple(map(slowness, calls)))
    options = LoadOptions(model="m", run="r", calls=tuple(calls))
    load(db._store, [*files, dump], options, lambda _: None, lambda *_: ())
    return db
