"""Recognise the methods of a program that generate text, and the limits on what they take."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.ingest.importers.program.lifetimes import lifetimes, size_of
from etdb.ingest.records.program import Method, ProgramTensor
from etdb.queries.memory.kv_cache import read_kv_caches
from etdb.store.constant_methods import constant_integer, read_constants
from etdb.store.names import listed

_INDEX_DTYPES = ("int32", "int64")


class NotADecoder(UsageError):
    """No method can generate. `is_llm` says whether the program shows signs of being an LLM."""

    def __init__(self, reason: str, is_llm: bool) -> None:
        super().__init__(reason)
        self.is_llm = is_llm


@dataclass(frozen=True)
class Decoder:
    prefill: Method
    decode: Method  # Often the same method.
    vocabulary_size: int
    context_length: int | None
    shares_cache: bool  # Whether what `prefill` writes is there for `decode`.

    @property
    def has_cache(self) -> bool:
        """Without a KV cache there is no position, and each call takes all the tokens so far."""
        return len(self.decode.inputs) > 1


def find_decoder(connection: sa.Connection, model_id: int, methods: Sequence[Method]) -> Decoder:
    """Choose among `methods` those that prefill and decode, or raise `NotADecoder`."""
    constants = read_constants(connection, model_id)
    states_a_cache = constant_integer(constants, "use_kv_cache")
    caches = {
        name: cache
        for cache in reversed(read_kv_caches(connection, model_id))  # A method's largest is kept.
        for name in cache.methods.split(", ")
    }
    fitting = [method for method in methods if _generates(method, states_a_cache)]
    steppers = [method for method in fitting if takes(method, 1)]
    if not steppers:
        is_llm = states_a_cache is not None or any(method.name in caches for method in methods)
        raise NotADecoder(_why_not(methods, fitting), is_llm)
    prefill, decode = _pair(fitting, steppers)
    vocabulary_size = decode.tensors[decode.outputs[0]].shape[-1]
    vocabulary_size = constant_integer(constants, "get_vocab_size") or vocabulary_size
    limits = [constant_integer(constants, "get_max_context_len")]
    limits += [caches[m.name].context_length for m in (prefill, decode) if m.name in caches]
    limits += [most_tokens(decode)] if len(decode.inputs) == 1 else []
    # An older export has one length, which bounds both a call and the context.
    older = constant_integer(constants, "get_max_seq_len")
    context_length = min(filter(None, limits), default=older)
    is_one_cache = caches.get(prefill.name) is caches.get(decode.name)
    shares_cache = is_one_cache and _state(prefill) == _state(decode)
    return Decoder(prefill, decode, vocabulary_size, context_length, shares_cache)


def most_tokens(method: Method) -> int:
    """Return the bound on a call's tokens. The stock exporter's is below `get_max_seq_len`."""
    return _tokens(method).shape[1]


def takes(method: Method, token_count: int) -> bool:
    most = most_tokens(method)
    return token_count <= most if _tokens(method).is_dynamic else token_count == most


def _tokens(method: Method) -> ProgramTensor:
    return method.tensors[method.inputs[0]]


def _generates(method: Method, states_a_cache: int | None) -> bool:
    """Return whether it takes token ids, and positions if it has a cache, and returns logits."""
    inputs = [method.tensors.get(index) for index in method.inputs]
    shapes = [each.shape for each in inputs if each and each.dtype in _INDEX_DTYPES]
    logits = method.tensors.get(method.outputs[0]) if method.outputs else None
    if not shapes or len(shapes) < len(inputs) or len(shapes[0]) != 2 or shapes[0][0] != 1:
        return False
    if logits is None or "float" not in logits.dtype or len(logits.shape) < 2:
        return False
    if len(shapes) == 1:
        return states_a_cache == 0 and _tokens(method).is_dynamic
    has_positions = shapes[1:] in ([(1,)], [shapes[0][1:]])
    return has_positions and bool(states_a_cache or _state(method))


def _pair(fitting: Sequence[Method], steppers: Sequence[Method]) -> tuple[Method, Method]:
    """Return the methods that prefill and that decode: by their names, or else by their shapes."""
    decode = min(steppers, key=lambda m: ("prefill" in m.name, most_tokens(m), m.name != "forward"))
    others = [m for m in fitting if m is not decode and len(m.inputs) == len(decode.inputs) > 1]
    named = [method for method in others if "prefill" in method.name]
    wider = [method for method in others if most_tokens(method) > most_tokens(decode) == 1]
    return max(named or wider or [decode], key=most_tokens), decode


def _state(method: Method) -> set[tuple[int | None, ...]]:
    """Return the places in the arenas of what the method keeps from one call to the next."""
    kept = (method.tensors[i] for i, life in lifetimes(method).items() if life.kind == "state")
    return {(tensor.arena, tensor.arena_offset, size_of(tensor)) for tensor in kept}


def _why_not(methods: Sequence[Method], fitting: Sequence[Method]) -> str:
    if fitting:
        name, count = fitting[0].name, most_tokens(fitting[0])
        return f"{name} takes exactly {count:,} tokens a call, and decoding needs to give it one"
    return (
        "generating needs a method that keeps a KV cache, takes token ids [1, N] and their "
        "positions, [1] or [N], and returns logits, but the signature is "
        + listed([_signature(method) for method in methods])
    )


def _signature(method: Method) -> str:
    def describe(index: int) -> str:
        if tensor := method.tensors.get(index):
            return f"{tensor.dtype} {list(tensor.shape)}"
        return method.scalar_types.get(index, "unknown")

    inputs, outputs = (listed([*map(describe, own)]) for own in (method.inputs, method.outputs))
    return f"{method.name}({inputs}) -> {outputs}" + ("" if _state(method) else " with no state")
