import pytest

from etdb.ingest.decoding.stack_trace import Frame, user_frame
from tests.support.record_files import export_at, record_of

SITE = "/venv/lib/python3.11/site-packages"
OUTER = Frame("/home/me/net.py", 3, "forward", "return self.inner(x)")


def trace(*frames):
    return "".join(
        f'  File "{f.file}", line {f.line}, in {f.function}\n    {f.code}\n' for f in frames
    )


@pytest.mark.parametrize(
    ("file", "is_model"),
    [
        (f"{SITE}/torch/nn/modules/linear.py", False),
        (f"{SITE}/torchao/quantization/linear.py", False),
        (f"{SITE}/executorch/exir/pass_base.py", False),
        (r"C:\venv\Lib\site-packages\torch\nn\modules\conv.py", False),
        ("/src/pytorch/torch/nn/modules/conv.py", False),
        ("torch/fx/passes/runtime_assert.py", False),
        ("<eval_with_key>.14", False),
        (f"{SITE}/executorch/examples/models/llama/attention.py", True),
        (f"{SITE}/torchvision/models/resnet.py", True),
        ("/src/executorch/examples/models/toy_model/model.py", True),
        ("/src/executorch/my_model.py", True),
        ("/home/me/torch/model.py", True),
        (r"C:\Users\me\model.py", True),
    ],
)
def test_library_machinery_is_skipped(file, is_model):
    inner = Frame(file, 9, "forward", "return x + 1")
    assert user_frame(trace(OUTER, inner)) == (inner if is_model else OUTER)


def test_wrappers_are_skipped():
    wrapper = Frame(f"{SITE}/kernels/layer.py", 9, "wrap", "return func(*args, **kwargs)")
    assert user_frame(trace(OUTER, wrapper)) == OUTER


def test_a_trace_wholly_in_torch_gives_its_innermost_frame():
    frames = [Frame(f"{SITE}/torch/nn/modules/{name}.py", 1, "forward", "y") for name in "ab"]
    assert user_frame(trace(*frames)) == frames[1]


def test_frames_without_code_and_traces_without_frames():
    assert user_frame('File "a.py", line 1, in f\n  File "<eval_with_key>.1", line 2, in g') == (
        Frame("a.py", 1, "f", "")
    )
    assert user_frame("") is None


@pytest.mark.parametrize("case", ["et0.4.0_cnn", "et1.0.1_cnn"])
def test_recorded_traces(case):
    frame = user_frame(export_at(record_of(case), "edge").graph.nodes[0].stack_trace)
    assert frame.file.endswith("tinycnn/model.py")
    assert frame.code == "return self.act(self.norm(self.conv(x)))"
