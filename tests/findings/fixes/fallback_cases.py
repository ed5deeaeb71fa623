"""For each fix of a fallback: a layer that draws it, and the change that the fix asks for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from executorch.backends.xnnpack.partition.config.xnnpack_config import ConfigPrecisionType
from executorch.exir.dialects._ops import ops as edge_ops
from torch import nn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.nn import functional

from tests.findings.fixes import fallback_exports as backends
from tests.findings.fixes.fallback_exports import Layer, SideBySide, X
from tests.support.cache import on_disk


class Case(NamedTuple):
    #: Words that only its remedy has.
    words: str
    #: Each is a `Layer`, or only its call.
    refused: Layer | Callable
    #: None if the fix changes only the options.
    rewritten: Layer | Callable | None = None
    #: How far the two results may differ.
    tolerance: float = 1e-4

    def layer(self, is_fixed):
        chosen = self.rewritten if is_fixed and self.rewritten else self.refused
        return chosen if isinstance(chosen, Layer) else Layer(chosen)


class Trial(NamedTuple):
    """Cases that share their exports: one before their fixes, and one for each of `fixed`."""

    lower: Callable
    #: By the name of the layer.
    cases: dict[str, Case]
    options: dict = {}  # noqa: RUF012
    #: The options of each way to apply the fixes.
    fixed: Sequence[dict] = ({},)

    def exports(self):
        steps = [(False, self.options), *((True, options) for options in self.fixed)]
        return [self.lower(self.model(is_fixed), **options) for is_fixed, options in steps]

    def model(self, is_fixed):
        return SideBySide({name: case.layer(is_fixed) for name, case in self.cases.items()})


class Holding(nn.Module):
    """Calls a function with a buffer and the input."""

    def __init__(self, function, tensor):
        super().__init__()
        self.function = function
        self.register_buffer("tensor", tensor)

    def forward(self, x):
        return self.function(self.tensor, x)


def seeded(make):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return make()


MASK = torch.ones(4, 4, dtype=torch.bool).tril()
FLOAT_MASK = torch.zeros(4, 4).masked_fill(~MASK, -torch.inf)
TABLE, INDICES, COUNTS = X.view(8, 8), torch.tensor([3, 1, 0, 5]), torch.arange(8)
FILTER_3D, VOLUME = X[..., :2, :1].reshape(1, 1, 2, 2, 1).clone(), X.view(1, 1, 4, 4, 4)
FILTER_2D = [FILTER_3D[:, :, n].clone() for n in range(2)]
ONE = torch.ones(1)
FILTER = X[:, :, :2, :2].clone()
DROPOUT = nn.Dropout(0.0001)
NORMED = seeded(lambda: nn.utils.parametrizations.weight_norm(nn.Conv2d(2, 2, 1)))


def attention(x):
    return functional.scaled_dot_product_attention(x, x, x, MASK)


def written_attention(x):
    return torch.softmax(x @ x.transpose(-2, -1) * 8**-0.5 + FLOAT_MASK, -1) @ x


def last_mean(x):
    return x.view(1, -1, 1, x.shape[-1]).mean((2, 3), keepdim=True).view(*x.shape[:-1], 1)


def layer_norm(x, mean=last_mean, eps=1e-5):
    centred = x - mean(x)
    return centred * torch.rsqrt(mean(centred * centred) + eps)


def group_norm(x):
    return layer_norm(x.view(1, 2, 1, -1), lambda y: y.mean((2, 3), keepdim=True)).view(x.shape)


def summed_conv2d(x):
    planes = x.view(4, 1, 4, 4)
    first, second = (functional.conv2d(planes[n : n + 3], FILTER_2D[n]) for n in range(2))
    return (first + second).view(1, 1, 3, 3, 4)


def ceil_pool(x):
    return functional.max_pool2d(x, 2, ceil_mode=True)


def half(number):
    return torch.tensor([number], dtype=torch.half)


def cast(call, dtype):
    return Layer(call, X.to(dtype))


ALPHA = Case("Drop `alpha`", lambda x: torch.add(x, x, alpha=2), lambda x: x + x * 2.0)
ATTENTION = Case("Write the attention out", attention, written_attention)
SELECT, SQUEEZE = "as a slice and a `view`", "as a `view`, with -1"
GROUP_NORM, NORM = "the one mean that XNNPACK takes", "` out with `rsqrt`, and take"
SLICE, INTEGERS = "XNNPACK slices only static shapes", "XNNPACK computes only in float32"
GELU, CONTROL, BRANCH = "or approximate", "Decide a condition", "out of its branch or loop"
UNSUPPORTED, LAYOUT = "If there are none, move it", "in the layout that the next operator takes"

XNNPACK_REWRITES = {
    "layer_norm": Case("To delegate it", lambda x: functional.layer_norm(x, (8,)), layer_norm),
    "half_norm": Case(
        NORM,
        cast(lambda x: functional.layer_norm(x, (8,)), torch.half),
        cast(Holding(lambda eps, x: layer_norm(x, eps=eps), half(1e-5)), torch.half),
        1e-2,
    ),
    "rms_norm": Case(
        NORM,
        lambda x: functional.rms_norm(x, (8,), eps=1e-5),
        lambda x: x * torch.rsqrt(last_mean(x * x) + 1e-5),
    ),
    "group_norm": Case(GROUP_NORM, lambda x: functional.group_norm(x, 2), group_norm),
    "instance_norm": Case(GROUP_NORM, lambda x: functional.instance_norm(x), group_norm),
    "mean": Case("Take the mean over", lambda x: x.mean(-1, keepdim=True), last_mean),
    "softmax": Case(
        "Take the softmax over",
        lambda x: x.softmax(1),
        lambda x: x.transpose(1, -1).softmax(-1).transpose(1, -1),
    ),
    "cube": Case("only squares", lambda x: x**3, lambda x: x * x * x),
    "root": Case("only squares", lambda x: x.abs() ** -0.5, lambda x: x.abs().rsqrt()),
    "alpha": ALPHA,
    "sub_alpha": Case("Drop `alpha`", lambda x: torch.sub(x, x, alpha=2), lambda x: x - x * 2.0),
    "size": Case(
        "write -1 for the one dynamic size",
        Layer(lambda x: x.view(1, x.shape[1], 8), X.view(1, 8, 2, 4), 1),
        Layer(lambda x: x.view(1, -1, 8), X.view(1, 8, 2, 4), 1),
    ),
    "dynamic_slice": Case(SLICE, Layer(lambda x: x[..., :4], dynamic=2), lambda x: x[..., :4]),
    "step": Case(SLICE, lambda x: x[..., ::2].tanh(), Layer(torch.tanh, X[..., ::2].contiguous())),
    "conv3d": Case(
        "sum of `conv2d`",
        Layer(lambda x: functional.conv3d(x, FILTER_3D), VOLUME),
        Layer(summed_conv2d, VOLUME),
    ),
    "select": Case(SELECT, lambda x: x[:, 1], lambda x: x[:, 1:2].view(1, 4, 8)),
    "split": Case(SELECT, lambda x: torch.mul(*x.split(1, 1)), lambda x: x[:, :1] * x[:, 1:]),
    "unbind": Case(
        SELECT,
        lambda x: torch.mul(*x.unbind(1)),
        lambda x: x[:, :1].view(1, 4, 8) * x[:, 1:].view(1, 4, 8),
    ),
    "squeeze": Case(SQUEEZE, lambda x: x.squeeze(0), lambda x: x.view(2, 4, 8)),
    "unsqueeze": Case(
        SQUEEZE,
        Layer(lambda x: x.unsqueeze(0), X[0], 1),
        Layer(lambda x: x.view(1, 2, -1, 8), X[0], 1),
    ),
    "expand": Case(
        "Leave out the `expand`", lambda x: x * x[:, :1].expand(1, 2, 4, 8), lambda x: x * x[:, :1]
    ),
    "embedding": Case(
        "no lookup in a table",
        lambda x: x + functional.embedding(INDICES, TABLE),
        Holding(torch.add, TABLE[INDICES]),
    ),
    "gelu_in_float": Case(GELU, cast(functional.gelu, torch.half), functional.gelu, 1e-2),
    "gelu_approximated": Case(
        GELU,
        cast(functional.gelu, torch.half),
        cast(Holding(lambda k, x: x * torch.sigmoid(k * x), half(1.702)), torch.half),
        3e-2,
    ),
    "integers": Case(
        INTEGERS, Layer(lambda x: x * x, COUNTS), Layer(lambda x: x * x, COUNTS.float())
    ),
    "constant_integers": Case(
        INTEGERS, lambda x: x + (COUNTS * COUNTS).float(), Holding(torch.add, COUNTS.float() ** 2)
    ),
    "bfloat": Case("enable_bf16", cast(torch.tanh, torch.bfloat16), torch.tanh, 1e-2),
    # The rest are for any backend.
    "dropout": Case("model.eval()", DROPOUT, nn.Dropout(DROPOUT.p).eval(), 1e-2),
    "layout": Case(
        LAYOUT,
        lambda x: functional.conv2d(x.contiguous(memory_format=torch.channels_last), FILTER),
        Layer(lambda x: functional.conv2d(x, FILTER), X.to(memory_format=torch.channels_last)),
    ),
    "float64": Case("remove any `.double()`", cast(torch.exp, torch.double), torch.exp),
    "dynamic_pool": Case(
        "drop that dimension",
        Layer(ceil_pool, X.view(4, 1, 4, 4), 0),
        Layer(ceil_pool, X.view(4, 1, 4, 4)),
    ),
    "argument": Case(
        "with arguments that",
        lambda x: functional.avg_pool2d(x, 2, divisor_override=1),
        lambda x: functional.avg_pool2d(x, 2) * 4.0,
    ),
    "replaced": Case(UNSUPPORTED, torch.reciprocal, lambda x: torch.div(ONE, x)),
    "moved": Case(UNSUPPORTED, lambda x: x.cumsum(-1).tanh(), Layer(torch.tanh, X.cumsum(-1))),
}

CONTROL_FLOW = {
    "condition": Case(
        CONTROL,
        Holding(lambda flag, x: torch.cond(flag, torch.sin, torch.cos, (x,)), torch.tensor(True)),
        torch.sin,
    ),
    "rows": Case(CONTROL, lambda x: map_rows(lambda row: row.sin(), x), torch.sin),
    "steps": Case(
        CONTROL,
        Layer(lambda x: scan(lambda h, row: (h + row, h * row), torch.zeros(8), x)[0], TABLE[:2]),
        Layer(lambda x: x[:1].view(8) + x[1:].view(8), TABLE[:2]),
    ),
    "in_branch": Case(BRANCH, lambda x: map_rows(lambda row: row.tanh(), x), torch.tanh),
}

VULKAN_REWRITES = {
    "attention": ATTENTION,
    "rank": Case(
        "to four dimensions",
        Layer(torch.tanh, VOLUME),
        Layer(lambda x: x.view(1, 4, 4, 4).tanh().view(x.shape), VOLUME),
    ),
    "int64": Case(
        "that the reason lists", Layer(torch.neg, COUNTS), Layer(torch.neg, COUNTS.float())
    ),
    "dtype": Case(
        "of a dtype that", Layer(torch.neg, COUNTS.short()), Layer(torch.neg, COUNTS.float())
    ),
    "split_tensor": Case(
        "`texture_limits`",
        Layer(lambda x: functional.max_pool2d(x, 2), WIDE := X.repeat(1, 1, 1, 2500)),
        Layer(
            lambda x: torch.cat([functional.max_pool2d(part, 2) for part in x.chunk(2, -1)], -1),
            WIDE,
        ),
    ),
}


VULKAN_OPTIONS = {
    "blocked_operator": Case("`operator_blocklist`", torch.tanh),
    "unlisted_operator": Case("`operator_allowlist`", torch.exp),
    "blocked_module": Case("`nn_module_blocklist`", nn.ReLU()),
    "unlisted_module": Case("`nn_module_allowlist`", nn.Sigmoid()),
    "bool": Case("`skip_bool_tensors`", lambda x: x > x),
    "resizing": Case("`require_dynamic_shapes`", lambda x: x.flip(-1)),
    "textures": Case("`texture_limits`", lambda x: functional.avg_pool2d(x, 2)),
}
aten = edge_ops.edge.aten
LISTED = [aten.sigmoid.default, aten.tanh.default, aten.relu.default, aten.gt.Tensor]
LISTED += [aten.flip.default, aten.avg_pool2d.default]
RESTRICTED = {
    "operator_blocklist": [aten.tanh.default],
    "operator_allowlist": LISTED,
    "nn_module_blocklist": ["ReLU"],
    "nn_module_allowlist": ["Call", "ReLU"],
    "compile_options": {
        "skip_bool_tensors": True,
        "require_dynamic_shapes": True,
        "texture_limits": (4, 4, 4),
    },
}
RELAXED = {
    "operator_allowlist": [*LISTED, aten.exp.default],
    "nn_module_allowlist": ["Call", "ReLU", "Sigmoid"],
    "compile_options": {"texture_limits": (8, 8, 8)},
}

STATIC_ONLY = {"config_precisions": ConfigPrecisionType.STATIC_QUANT}
COMPARISON = Case("or target a later NPU", lambda x: torch.where(x > 0, x, x * 0.0), torch.relu)
CONVOLUTION = seeded(lambda: nn.Conv2d(2, 2, 1))

kernels = torch.library.Library("fallback_fixes", "DEF")
for name in ("flip", "flip_integers"):
    kernels.define(f"{name}(Tensor x) -> Tensor")
    kernels.define(f"{name}.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")
    kernels.impl(name, lambda x: x.flip(-1), "CompositeExplicitAutograd")


def use_integer_kernel(converted):
    """Put a kernel on integers in place of the custom call, its dequantize and its quantize."""
    own = torch.ops.fallback_fixes
    [call] = converted.graph.find_nodes(op="call_function", target=own.flip.default)
    [dequantize], [quantize] = call.args, call.users
    call.target, call.args = own.flip_integers.default, dequantize.args[:1]
    quantize.replace_all_uses_with(call)
    converted.graph.eliminate_dead_code()
    converted.recompile()


def configure(*names):
    def only_these(quantizer, config):
        for name in names:
            quantizer.set_module_name(name, config)

    return {"configure": only_these}


TRIALS = {
    "xnnpack": Trial(backends.xnnpack, XNNPACK_REWRITES),
    "xnnpack_control_flow": Trial(backends.xnnpack, CONTROL_FLOW),
    "xnnpack_passes": Trial(
        backends.xnnpack,
        {
            "attention": ATTENTION,
            "matmul": Case("that a batched", lambda x: x @ x.transpose(-2, -1)),
            "expand": Case("Leave out the `expand`", lambda x: x.expand(1, 2, 4, 8).tanh()),
        },
        fixed=[{"passes": True}],
    ),
    "xnnpack_folding": Trial(
        backends.xnnpack,
        {
            "normed": Case("A weight norm reads only", NORMED),
            "scaled": Case(
                "Make the weight of", Holding(lambda w, x: functional.conv2d(x, w * w), FILTER)
            ),
        },
        fixed=[{"folded": True}],
    ),
    "xnnpack_precision": Trial(
        backends.xnnpack,
        {"layer": Case("Drop `config_precisions`", torch.tanh)},
        {"partitioners": [STATIC_ONLY]},
        [{}, {"partitioners": [STATIC_ONLY, {}]}],
    ),
    "xnnpack_bfloat16": Trial(
        backends.xnnpack,
        {
            "linear": Case(
                "enable_bf16", cast(seeded(lambda: nn.Linear(8, 8).bfloat16()), torch.bfloat16)
            )
        },
        fixed=[{"partitioners": [{"enable_bf16": True}]}],
    ),
    "vulkan": Trial(backends.vulkan, VULKAN_REWRITES),
    "vulkan_branch": Trial(backends.vulkan, {n: CONTROL_FLOW[n] for n in ("rows", "in_branch")}),
    "vulkan_options": Trial(backends.vulkan, VULKAN_OPTIONS, RESTRICTED, [RELAXED]),
    # Core ML takes nothing, so the program does not show whose option it is.
    "coreml_then_xnnpack": Trial(
        backends.coreml,
        {"layer": Case("the partitioner's option that excludes", torch.round)},
        {"skipped": ["aten.sigmoid.default", "aten.round.default"], "then_xnnpack": True},
        [{"skipped": ["aten.sigmoid.default"], "then_xnnpack": True}],
    ),
    "coreml": Trial(
        backends.coreml,
        {"alpha": ALPHA, "skipped": Case("`skip_ops_for_coreml_delegation`", torch.tanh)},
        {"skipped": ["aten.tanh.default"]},
    ),
    "ethos_u": Trial(
        backends.ethos_u,
        {
            "pool": Case(
                "Pool with a stride of at most 3",
                lambda x: functional.max_pool2d(x, 4, 4, 1),
                lambda x: functional.max_pool2d(functional.max_pool2d(x, 4, 2, 1), 1, 2),
            ),
            "comparison": COMPARISON,
            "int64": Case(
                "int32 tensors",
                Layer(lambda x: x + x, COUNTS),
                Layer(lambda x: x + x, COUNTS.int()),
            ),
            "kernel": Case(
                "takes and returns the",
                lambda x: torch.ops.fallback_fixes.flip(x.tanh()).tanh(),
            ),
        },
        fixed=[{"rewrite": use_integer_kernel}],
    ),
    "ethos_u85": Trial(
        backends.ethos_u,
        {"comparison": COMPARISON._replace(rewritten=None)},
        fixed=[{"target": "ethos-u85-128"}],
    ),
    "ethos_u_quantizer": Trial(
        backends.ethos_u,
        {"layer": Case("give its module a configuration", CONVOLUTION)},
        configure("taken"),
        [{}, configure("taken", "layer")],
    ),
    "unknown_backend": Trial(
        backends.demo,
        # In place of the usual layer, as this backend has no sigmoid.
        {"taken": Case("or move it out of the model", lambda x: x * 2.0 + x, lambda x: x + x + x)},
    ),
}


@on_disk
def exports(trial):
    """Return the files of the export before the fixes, and then of each one after them."""
    return TRIALS[trial].exports()


@on_disk
def in_turns():
    """Return a program whose operators two partitioners take in turn, and then one alone."""
    model = SideBySide({"taken": Layer(lambda x: ((x @ x + x) @ x + x) @ x + x, TABLE)})
    return backends.demo(model, adds_first=True), backends.demo(model)
