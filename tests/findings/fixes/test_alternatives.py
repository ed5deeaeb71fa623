"""Where a fallback's fix offers a second way, applying that works too."""

import pytest
import torch

from tests.findings.fixes import alternative_exports as exports
from tests.findings.fixes.failures.device.linking import LIBRARY_FOLDER
from tests.findings.fixes.fallback_cases import ceil_pool

pytestmark = [pytest.mark.slow, pytest.mark.sqlite_only]


def causes(db, model, *files):
    db.load(*files, model=model)
    return db.fallbacks(model, by="cause").query("cause != 'boundary'")


@pytest.mark.parametrize("backend", ["xnnpack", "vulkan"])
def test_eager_attention_is_delegated(db, backend):
    def in_attention(model, is_eager):
        found = causes(db, model, *exports.bert(backend, is_eager))
        return found[found.module.fillna("").str.endswith("attention.self")]

    assert in_attention("before", False).fix.str.contains('attn_implementation="eager"').any()
    assert in_attention("after", True)[["op", "reason"]].to_dict("records") == []


def test_a_method_for_each_size_and_a_padded_input_are_delegated(db):
    from executorch.runtime import Runtime

    [fix] = causes(db, "before", *exports.pool_of_any_batch()).query("kind == 'ordinary'").fix
    assert "pad the input or export a method for each size" in fix
    files = exports.pool_for_each_batch()
    assert causes(db, "after", *files).empty

    program, images = Runtime.get().load_program(files[1]), exports.IMAGES[:3].clone()
    padded = torch.cat([images, torch.zeros_like(images[:1])])
    for name, given in (("batch_3", images), ("batch_4", padded)):
        method = program.load_method(name)
        torch.testing.assert_close(method.execute([given])[0][:3], ceil_pool(images))


def test_a_while_loop_written_in_python_is_delegated(db):
    before = causes(db, "before", exports.lowered_graph(exports.looped))
    [fix] = before[before.op.str.contains("while_loop")].fix
    assert "as a Python loop" in fix
    assert causes(db, "after", exports.lowered_graph(exports.unrolled)).empty


def test_the_optimized_library_has_its_own_layer_norm():
    library = LIBRARY_FOLDER / "libexecutorch_kernels_optimized.so"
    assert b"opt_native_layer_norm_out" in library.read_bytes()
