"""The built-in recipes, and reading the `recipes` argument. Each becomes an `ExportRecipe`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from executorch.exir import EdgeCompileConfig
from executorch.exir.backend.partitioner import Partitioner
from executorch.export import ExportRecipe, LoweringRecipe, QuantizationRecipe, RecipeType

from etdb.errors import UsageError
from etdb.store.names import unknown

#: Makes an `ExportRecipe`. It is called late, as it imports a backend that may not be installed.
MakeRecipe = Callable[[], Any]

_ETHOS_U_MACS = {"u55": (32, 64, 128, 256), "u65": (256, 512), "u85": (128, 256, 512, 1024, 2048)}


def _upstream(backend: str, enum: str, member: str, **options: Any) -> MakeRecipe:
    def make() -> Any:
        types = getattr(import_module(f"executorch.backends.{backend}.recipes"), enum)
        return ExportRecipe.get_recipe(types[member], **options)

    return make


def _from_parts(partitioners: list[Any], quantizers: list[Any]) -> Any:
    # The check refuses quantized graphs, so each of ExecuTorch's own recipes turns it off too.
    config = EdgeCompileConfig(_check_ir_validity=False)
    return ExportRecipe(
        quantization_recipe=QuantizationRecipe(quantizers) if quantizers else None,
        lowering_recipe=LoweringRecipe(partitioners, edge_compile_config=config),
    )


def _vulkan(is_dynamic: bool) -> Any:
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

    return _from_parts([VulkanPartitioner({"require_dynamic_shapes": is_dynamic})], [])


def built_in_recipes(is_dynamic: bool) -> dict[str, MakeRecipe]:
    xnnpack = partial(_upstream, "xnnpack", "XNNPackRecipeType")
    recipes: dict[str, MakeRecipe] = {
        "portable": partial(_from_parts, [], []),
        "xnnpack": xnnpack("FP32"),
        "xnnpack-int8": xnnpack("PT2E_INT8_STATIC_PER_CHANNEL"),
        "xnnpack-dynamic-int8": xnnpack("PT2E_INT8_DYNAMIC_PER_CHANNEL"),
        # Despite its name, this one has a scale for each group of 32 weights.
        "xnnpack-8da4w": xnnpack("TORCHAO_INT8_DYNAMIC_ACT_INT4_WEIGHT_PER_TENSOR"),
        "vulkan": partial(_vulkan, is_dynamic),
        "coreml": _upstream("apple.coreml", "CoreMLRecipeType", "FP16"),
    }
    for family, counts in _ETHOS_U_MACS.items():
        ethos_u = partial(_upstream, "arm", "ArmRecipeType", f"ETHOS_{family.upper()}_INT8")
        recipes[f"ethos-{family}"] = ethos_u()
        recipes |= {f"ethos-{family}-{macs}": ethos_u(macs=macs) for macs in counts}
    return recipes


def read_recipes(given: object, is_dynamic: bool) -> dict[str, MakeRecipe]:
    """Return the recipes by name, in order. Raise `UsageError` for anything that is not one."""
    built_in = built_in_recipes(is_dynamic)
    recipes: dict[str, MakeRecipe] = {}
    for name, recipe in _named(given):
        if not isinstance(name, str) or not name:
            raise UsageError(f"a recipe's name must be text, not {name!r}")
        if name in recipes:
            raise UsageError(
                f"two recipes are called {name!r}; name them, as in {{'NAME': recipe}}"
            )
        if isinstance(recipe, str) and recipe not in built_in:
            raise unknown("recipe", recipe, list(built_in))
        recipes[name] = built_in[recipe] if isinstance(recipe, str) else _own(name, recipe)
    if not recipes:
        raise UsageError("there is no recipe to profile: give one, such as 'xnnpack'")
    return recipes


def _named(given: object) -> Iterator[tuple[object, object]]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    for item in given if isinstance(given, Iterable) and is_list else [given]:
        if isinstance(item, Mapping):
            yield from item.items()
        else:
            yield _default_name(item), item


def _parts(recipe: object) -> list[Any]:
    return list(recipe) if isinstance(recipe, list | tuple) else [recipe]


def _default_name(recipe: Any) -> str:
    if isinstance(recipe, str):
        return recipe
    if isinstance(recipe, ExportRecipe | RecipeType):
        return str(recipe.value if isinstance(recipe, RecipeType) else recipe.name or "custom")
    classes = (type(part).__name__ for part in _parts(recipe))
    return "-".join(re.sub("Partitioner$", "", name).lower() or "custom" for name in classes)


def _own(name: str, recipe: object) -> MakeRecipe:
    if isinstance(recipe, ExportRecipe):
        return lambda: recipe
    if isinstance(recipe, RecipeType):
        return partial(ExportRecipe.get_recipe, recipe)
    partitioners, quantizers = [], []
    for part in _parts(recipe):
        if isinstance(part, Partitioner):
            partitioners.append(part)
        elif hasattr(part, "annotate") and not isinstance(part, type):  # torchao's, or torch's.
            quantizers.append(part)
        else:
            what = f"the class {part.__name__}" if isinstance(part, type) else type(part).__name__
            raise UsageError(
                "a recipe is a built-in name, an ExportRecipe, a partitioner, or a list of "
                f"quantizers and partitioners, and cannot hold {what}. "
                "Name your own as in {'NAME': recipe}"
            )
    if not partitioners:
        raise UsageError(f"recipe {name!r} needs a partitioner, as in [quantizer, partitioner]")
    return partial(_from_parts, partitioners, quantizers)
