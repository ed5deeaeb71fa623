"""The fix for a prompt that goes in one token a call, on a backend without dynamic shapes."""

import pytest

from tests.support.kv_caches import CACHE_BYTES
from tests.support.llm_fixes import code_in, findings_of
from tests.support.static_decoder import for_core_ml


@pytest.mark.slow
def test_a_second_method_prefills_into_the_same_cache(db):
    found = findings_of(db, "before", *for_core_ml(decode=1))["serial_prefill"]
    assert code_in(found)[1:] == [
        "MemoryPlanningPass(share_mutable_buffers=True)",
        "take_over_mutable_buffer=False",
        'skip_ops_for_coreml_delegation=["aten.index_put.default"]',
    ]
    after = findings_of(db, "after", *for_core_ml(decode=1, prefill=4))
    assert "serial_prefill" not in after
    assert after["kv_cache"].amount == CACHE_BYTES
