"""The words for each fix, in the terms of the exporter that made the LLM."""

from typing import NamedTuple


class ExporterFixes(NamedTuple):
    """What to do about each fault, with one exporter."""

    kv_cache: str
    #: Goes on from "export with dynamic shapes:".
    dynamic_shapes: str
    custom_kernels: str
    quantize: str
    quantize_the_rest: str
    last_logits: str
    #: `{module}` is the layer that gives the logits.
    fewer_logits: str


EXPORT_LLAMA = ExporterFixes(
    kv_cache="With export_llama, pass `--use_kv_cache`.",
    dynamic_shapes="with export_llama, drop `--disable_dynamic_shape`.",
    custom_kernels="With export_llama, pass `--use_sdpa_with_kv_cache`.",
    quantize=(
        "With export_llama, `--quantization_mode 8da4w --group_size 32` makes the weights 4 bits, "
        "at some cost in accuracy."
    ),
    quantize_the_rest=(
        "Pass `--group_size 32`. export_llama skips a layer if the group size does not divide the "
        "layer's input width."
    ),
    last_logits="With export_llama, drop `--generate_full_logits`.",
    fewer_logits=(
        "Drop the tokens that your replies never need, with export_llama's `--output_prune_map`. "
        "It takes a JSON file that maps 0, 1, 2 and so on to the ids of the tokens to keep."
    ),
)

_FOUR_BITS = (
    "`quantize_(model, Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, "
    "weight_granularity=PerGroup(32)))`"
)
TRANSFORMERS = ExporterFixes(
    kv_cache=(
        'Set `use_cache=True`, `cache_implementation="static"` and a `cache_config` with '
        "`batch_size` and `max_cache_len` in the model's `generation_config`, and export it with "
        "transformers' `convert_and_export_with_cache`."
    ),
    dynamic_shapes=(
        "give `convert_and_export_with_cache` an example of several tokens, and `dynamic_shapes` "
        "with one `Dim` for the length of `input_ids` and of `cache_position`."
    ),
    custom_kernels=(
        "transformers' own export has no option for them. If ExecuTorch has the model's family, "
        "such as `executorch.examples.models.qwen3`, convert the checkpoint with its "
        "`convert_weights`, and give that to export_llama with "
        "`--use_kv_cache --use_sdpa_with_kv_cache`."
    ),
    quantize=(
        f"Before the export, torchao's {_FOUR_BITS} makes the weights 4 bits, at some cost in "
        "accuracy."
    ),
    quantize_the_rest=(
        f"Call torchao's {_FOUR_BITS} with no `filter_fn`, so that it takes every linear layer."
    ),
    last_logits=(
        "Before the export, set `model.forward = functools.partial(model.forward, "
        "logits_to_keep=1)`."
    ),
    fewer_logits=(
        "Drop the tokens that your replies never need: replace `{module}` with a layer that has "
        "only the other rows of its weight, and have the runner turn the chosen row into its "
        "token's id."
    ),
)

#: Its command writes no ETRecord. Whoever has one exports from Python, where torchao can be called.
OPTIMUM = TRANSFORMERS._replace(
    dynamic_shapes="with optimum-executorch, drop `--disable_dynamic_shapes`.",
    custom_kernels="With optimum-executorch, pass `--use_custom_sdpa --use_custom_kv_cache`.",
    last_logits=(
        "optimum-executorch has no option for it. In Python, get `module` from its "
        "`load_causal_lm_model`, set "
        "`module.model.forward = functools.partial(module.model.forward, logits_to_keep=1)`, and "
        "give that module to its recipe, such as `export_to_executorch_with_xnnpack`."
    ),
)
