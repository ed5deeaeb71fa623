"""What to change so that XNNPACK takes an operator, as of ExecuTorch 1.5."""

from etdb.ingest.backends.refusals import Remedy

_NO_EXPAND = (
    "`transform_passes=get_transform_passes()`, from `executorch.backends.xnnpack.utils.configs`"
)
_MEAN = "`x.view(1, -1, 1, x.shape[-1]).mean((2, 3), keepdim=True)`"
_NOT_FOR_DTYPE = "type argument rank dynamic_shape unknown"

REMEDIES = (
    Remedy(
        "Drop `config_precisions`, or add a plain `XnnpackPartitioner()` after the partitioner "
        "that takes only some precisions.",
        causes="option",
        reason="not enabled precision",
    ),
    Remedy(
        "Pass `XnnpackPartitioner(enable_bf16=True)`, or export in float32 with `model.float()`.",
        causes="dtype",
        reason="invalid dtype|^inferred",
        dtypes="bfloat16",
    ),
    Remedy(
        "Write the attention out as `softmax(q @ k.transpose(-2, -1) * scale + mask, -1) @ v`, "
        "with a float mask; for a Hugging Face model, load it with "
        f'`attn_implementation="eager"`. Then lower with {_NO_EXPAND}.',
        ops="scaled_dot_product_attention",
    ),
    Remedy(
        f"Lower with {_NO_EXPAND}, which removes the copies that a batched `{{call}}` leaves.",
        ops="matmul",
        causes="type",
    ),
    Remedy(
        "Link `optimized_native_cpu_ops_lib`, which has a fast float32 kernel for `{call}`. To "
        f"delegate it, write it out with `rsqrt`, and take each mean as {_MEAN}.",
        ops="native_layer_norm",
        dtypes="float32",
    ),
    Remedy(
        f"Write `{{call}}` out with `rsqrt`, and take each mean as {_MEAN}. In float16, keep "
        "`eps` in a buffer, as a Python number is converted on the CPU.",
        ops="native_layer_norm rms_norm",
    ),
    Remedy(
        "Write `{call}` out with `rsqrt` and the one mean that XNNPACK takes, as in "
        "`x.view(batch, groups, 1, -1).mean((2, 3), keepdim=True)`.",
        ops="native_group_norm instance_norm",
    ),
    Remedy(
        "Take the mean over the last two of four dimensions, and keep them. For the last "
        f"dimension, that is {_MEAN}.",
        ops="mean",
        causes=_NOT_FOR_DTYPE,
    ),
    Remedy(
        "Take the softmax over the last dimension: "
        "`x.transpose(dim, -1).softmax(-1).transpose(dim, -1)`.",
        ops="_softmax",
        causes="argument rank",
    ),
    Remedy(
        "XNNPACK only squares, so write a higher power as a product, such as `x * x * x`, and a "
        "root with `sqrt` or `rsqrt`.",
        ops="pow",
        causes="argument",
    ),
    Remedy(
        "Drop `alpha`, and multiply first, by a float: `x + y * float(alpha)`.",
        reason=r"alpha ?!?=",
    ),
    Remedy(
        "In `{call}`, write -1 for the one dynamic size and a constant for every other, as in "
        "`x.view(1, -1, heads, 64)`. A size that is read from `x.shape` keeps it on the CPU.",
        ops="view_copy et_view",
        causes="dynamic_shape unknown",
    ),
    Remedy(
        "XNNPACK slices only static shapes, at constant positions and with a step of 1. Take the "
        "dimension out of `dynamic_shapes`, or slice outside the model and pass the result in.",
        ops="slice_copy",
        causes="dynamic_shape argument unknown",
    ),
    Remedy(
        "Write the 3-D convolution as a sum of `conv2d` calls, with the depth in the batch.",
        reason=r"1D \+ 2D Conv",
    ),
    Remedy(
        "Write `{call}` as a slice and a `view`, such as `x[1:2].view(4, 8)`, which XNNPACK takes "
        "if the shapes are static.",
        ops="select_copy split_with_sizes_copy unbind",
        causes="type unknown",
    ),
    Remedy(
        "Write `{call}` as a `view`, with -1 for any dynamic size.",
        ops="squeeze_copy unsqueeze_copy",
        causes="type argument unknown",
    ),
    Remedy(
        "Leave out the `expand` where the next operator broadcasts. To remove those that change "
        f"no size, lower with {_NO_EXPAND}.",
        ops="expand_copy",
        causes="type unknown",
    ),
    Remedy(
        "XNNPACK has no lookup in a table, so leave `{call}` on the CPU. If its indices never "
        "change, compute it before the export and keep the result in a buffer.",
        ops="embedding",
    ),
    Remedy(
        "Export in float32 with `model.float()`, or approximate: `x * torch.sigmoid(k * x)`, with "
        "k = 1.702 in a float16 buffer.",
        ops="gelu",
        dtypes="float16",
    ),
    Remedy(
        "XNNPACK computes only in float32 and float16, quantization aside. Do `{call}` in float32, "
        "or compute it before the export and keep the result in a buffer.",
        causes="dtype",
        dtypes="int64 int32 bool",
    ),
)
