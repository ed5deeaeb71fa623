"""Made-up dumps whose events do not nest neatly."""

from tests.support.dumps import block, dump_of, in_backend, timed

HOSTILE = [
    "=1+1",
    "@SUM(A1)",
    "https://example.com/a",
    "007",
    "1e5",
    "TRUE",
    "{=A1}",
    "<r><t>a&b</r>",
    'a,"b"\nc',
    "café 层 🙂",
    "_x0041_",
    " padded ",
]


def execution(inner, start=1000, length=100):
    """One delegate call, which begins 10 ticks into its method and ends 10 before it does."""
    end = start + length
    call = timed("DELEGATE_CALL", start + 10, end - 10, 0)
    return block([*inner, call, timed("Method::execute", start, end)])


def untidy_dump(start=1000):
    inner = [
        in_backend("inner", start + 22, start + 25),
        in_backend("outer", start + 20, start + 40),
        in_backend("straddling", start + 35, start + 50),
        in_backend("instant", start + 60, start + 60),
        in_backend("after", start + 60, start + 70),
        in_backend("outlasting", start + 80, start + 95),
        in_backend("foreign clock", 2**50, 2**50 + 7),
    ]
    load = block([timed("Method::init", start - 500, start - 100)], "Load")
    return dump_of(load, execution(inner, start))


def amounts_dump():
    """A backend that gives only lengths, in units of its own."""
    inner = [in_backend("conv (us)", 0, 2), in_backend("relu (us)", 0, 3)]
    return dump_of(execution([*inner, in_backend("all (cycles)", 0, 900)], length=10_000))


def dump_naming(names):
    inner = [in_backend(name, 1010 + index, 1011 + index) for index, name in enumerate(names)]
    return dump_of(execution(inner))
