from hypothesis import given, settings
from hypothesis import strategies as st

from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.program.tiling import Depth, Tiling

BOUND = st.integers(0, 64)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(BOUND, BOUND, st.sampled_from(Depth)), max_size=8))
def test_each_byte_goes_once_to_its_deepest_claim(claims):
    file = Span.of_bytes(b"\1" * 80).part(9, 64)
    tiling = Tiling(file)
    deepest = [-1] * file.size
    for one, other, depth in claims:
        start, end = sorted((one, other))
        tiling.claim(file.part(start, end - start), depth, depth.name)
        deepest[start:end] = [max(depth, known) for known in deepest[start:end]]
    got = [(at + i, claim.kind) for at, size, claim in tiling.tiles() for i in range(size)]
    assert got == list(enumerate("unreferenced" if d < 0 else Depth(d).name for d in deepest))


def test_padding_is_only_the_zeros_that_alignment_needs():
    file = Span.of_bytes(bytes(20) + b"\1" + bytes(79))
    tiling = Tiling(file)
    for start in (0, 16, 32, 96):
        tiling.claim(file.part(start, 4), Depth.DATA, "data")
    gaps = [(at, claim.kind) for at, _, claim in tiling.tiles() if claim.kind != "data"]
    assert gaps == [(4, "padding"), (20, "unreferenced"), (36, "unreferenced")]
