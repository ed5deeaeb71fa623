"""The temporary memory of kernels, which the runtime takes back after each instruction.

Of ExecuTorch's own kernels, only topk and the LLM's attention ask for any to speak of.
"""

import json
from collections.abc import Iterator, Sequence

from etdb.ingest.link.derived.ram.parts import RamPartRow, StoredProgram, own_part, tensor_bytes
from etdb.store import ram
from etdb.store.names import listed
from etdb.store.rows import Row, grouped
from etdb.values.operator_kinds import CUSTOM, base_name, operator_kind

#: The namespaces of custom kernels that ExecuTorch ships. Cortex-M's scratch is in the plan.
_KNOWN_NAMESPACES = ("llama::", "quantized_decomposed::", "cortex_m::")
#: Attention works on blocks of queries and keys in each thread. From so many queries on, a block
#: has so many of them.
_QUERY_BLOCKS, _KEY_BLOCK = ((768, 256), (192, 64), (0, 32)), 512
_THREADS = 4
_VALUE_AND_INDEX_BYTES = 16

_OPERANDS = """
SELECT instruction_id, kernel, dtype, shape
FROM instruction JOIN instruction_tensor ON instruction_id = instruction.id
JOIN program_tensor ON program_tensor.id = program_tensor_id
WHERE instruction.program_id = :id {} AND kernel IS NOT NULL
    AND (kernel NOT LIKE 'aten::%' OR kernel LIKE 'aten::topk%')
ORDER BY instruction_id, instruction_tensor.position
"""


def temporary_parts(program: StoredProgram) -> Iterator[RamPartRow]:
    kernels = {call.kernel for call in program.calls if call.kernel}
    foreign = sorted(filter(_is_foreign, kernels))
    asking = {k for k in kernels if base_name(k) == "topk" or _is_attention(k)}
    if not foreign and not asking:
        return
    rows = program.rows(_OPERANDS, "instruction")
    calls = grouped((row.instruction_id, row) for row in rows).values()
    sizes = [(_temporary_bytes(own), own[0].kernel) for own in calls if own[0].kernel in asking]
    if sizes:
        size, kernel = max(sizes)
        threads = f", on {_THREADS} threads" * _is_attention(kernel)
        reason = f"the most that one call takes: {kernel}{threads}"
        yield own_part("kernels' temporary memory", size, ram.ESTIMATED, reason)
    if foreign:
        reason = f"etdb does not know what {listed(foreign)} allocates"
        operands = (own for own in calls if own[0].kernel in foreign)
        allowance = max((sum(tensor_bytes(t) or 0 for t in own) for own in operands), default=0)
        part = own_part("custom kernels' memory", None, ram.UNKNOWN, reason)
        yield part._replace(allowance_bytes=allowance)


def _is_foreign(kernel: str) -> bool:
    return operator_kind(kernel) == CUSTOM and not kernel.startswith(_KNOWN_NAMESPACES)


def _is_attention(kernel: str) -> bool:
    return kernel.startswith("llama::") and "sdpa" in kernel


def _temporary_bytes(operands: Sequence[Row]) -> int:
    shape = [max(size, 0) for size in json.loads(operands[0].shape)]
    if not _is_attention(operands[0].kernel):  # topk sorts one row, taken to be the longest.
        return int(_VALUE_AND_INDEX_BYTES * max(shape, default=1))
    _, tokens, _, head = (0, 0, 0, 0, *shape)[-4:]
    queries = min(tokens, next(block for least, block in _QUERY_BLOCKS if tokens >= least))
    floats = queries * (_KEY_BLOCK + 2 + head) + _KEY_BLOCK * head
    return int(_THREADS * 4 * floats)
