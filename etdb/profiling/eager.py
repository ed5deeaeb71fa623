"""The user's module and its example. They are only ever copied, so neither can change."""

import copy
import dataclasses
import inspect
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import _pytree as pytree

from etdb.errors import UsageError, is_out_of_memory
from etdb.notes import warn

_VALUES = (torch.Tensor, bool, int, float, torch.SymBool, torch.SymInt, torch.SymFloat)


class Sample(NamedTuple):
    """The arguments of one call."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def copy(self) -> "Sample":
        """Return a copy that a module may write to, in layouts that the runtime takes."""
        return Sample(*pytree.tree_map_only(torch.Tensor, _plain_copy, tuple(self)))

    def leaves(self) -> list[Any]:
        """Return the values in the order of the exported method's inputs."""
        return pytree.tree_leaves(tuple(self))


def _plain_copy(tensor: torch.Tensor) -> torch.Tensor:
    keeps_layout = tensor.is_contiguous(memory_format=torch.channels_last)
    keeps_layout = keeps_layout and not tensor.is_contiguous()
    layout = torch.channels_last if keeps_layout else torch.contiguous_format
    return tensor.detach().to("cpu", memory_format=layout, copy=True)


class EagerModel:
    def __init__(self, module: object, inputs: object, kwargs: Mapping[str, Any]) -> None:
        if not isinstance(module, torch.nn.Module):
            raise UsageError(f"profile takes a torch.nn.Module, not {type(module).__name__}")
        if any(isinstance(inner, torch.jit.ScriptModule) for inner in module.modules()):
            raise UsageError("a TorchScript module cannot be exported; profile the eager model")
        self._module = module
        #: The names of `forward`'s parameters, in order.
        signature = inspect.signature(module.forward)
        self.parameters = list(signature.parameters)
        if isinstance(inputs, Mapping) and _takes_by_name(signature, inputs):
            kwargs = {**inputs, **kwargs}  # As a tokenizer returns them.
            inputs = ()
        args = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
        self.example = Sample(args, dict(kwargs)).copy()

    def copy(self) -> torch.nn.Module:
        """Return a copy in eval mode that returns a flat tuple, as a program does."""
        module = self._eval_copy()
        module.register_forward_hook(_flatten_outputs)
        return module

    def _eval_copy(self) -> torch.nn.Module:
        return _deep_copy(self._module).cpu().eval()

    def outputs(self) -> list[Any]:
        """Call a copy on the example, and return the tensors and numbers that it gives."""
        module, example = self._eval_copy(), self.example.copy()
        try:
            with torch.no_grad():
                leaves = list(_leaves(module(*example.args, **example.kwargs)))
        except Exception as error:
            if is_out_of_memory(error):
                raise
            cause = f"{type(error).__name__}: {error}"
            raise UsageError(f"the module fails on these inputs: {cause}") from error
        others = {type(x).__name__ for x in leaves if not isinstance(x, _VALUES) and x is not None}
        if others:
            warn(f"a program cannot return a {' or '.join(sorted(others))}, so that is left out")
        # An exported graph has its mode built in, and a `train` of its own that refuses to run.
        is_exported = "train" in vars(self._module)
        if not is_exported and any(inner.training for inner in self._module.modules()):
            warn("the module is in training mode, so a copy of it in eval mode is profiled")
        if not (outputs := [leaf for leaf in leaves if isinstance(leaf, _VALUES)]):
            raise UsageError("the module returns no tensor or number, so there is nothing to run")
        return outputs


def _takes_by_name(signature: inspect.Signature, inputs: Mapping[Any, Any]) -> bool:
    """Return whether a dict holds the arguments of a call, rather than being the first one."""
    try:
        signature.bind_partial(**inputs)
    except TypeError:
        return False
    return any(name in signature.parameters for name in inputs)


def _leaves(output: object) -> Iterator[Any]:
    for leaf in pytree.tree_leaves(output):
        if dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
            yield from _leaves([getattr(leaf, field.name) for field in dataclasses.fields(leaf)])
        elif isinstance(leaf, Mapping):
            yield from _leaves(list(leaf.values()))
        else:
            yield leaf


def _flatten_outputs(module: torch.nn.Module, args: object, output: object) -> object:
    """Remove the containers, since export refuses those that are not registered with it."""
    if isinstance(output, torch.Tensor):
        return output
    return tuple(leaf for leaf in _leaves(output) if isinstance(leaf, _VALUES))


def _deep_copy(module: torch.nn.Module) -> torch.nn.Module:
    """Copy a module. Attributes that cannot be copied, such as locks and files, are shared."""
    attributes = [value for inner in module.modules() for value in vars(inner).values()]
    # torch cannot copy a tensor that has a gradient function, as the old `weight_norm` leaves.
    tensors = (x for x in (*attributes, *module.buffers()) if isinstance(x, torch.Tensor))
    ready: dict[int, Any] = {id(x): x.detach().clone() for x in tensors if not x.is_leaf}
    try:
        return copy.deepcopy(module, dict(ready))
    except (TypeError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
    skipped = {id(x): x for x in (*module.modules(), *module.parameters(), *module.buffers())}
    for value in attributes:
        try:
            copy.deepcopy(value, skipped | ready)
        except (TypeError, RuntimeError):
            ready[id(value)] = value
    return copy.deepcopy(module, ready)


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """Restore the global generators of torch, numpy and Python afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
