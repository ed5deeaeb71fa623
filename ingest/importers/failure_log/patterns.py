"""The messages that ExecuTorch 0.4 to 1.5 and its runners print when a run fails.

A pattern's named groups are read by `fields.py`. The first pattern to match a message counts.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from etdb.values.failures import FailureCause as Cause
from etdb.values.failures import FailureKind as Kind


class Role(Enum):
    NOISE = auto()  # Printed as an error, and harmless.
    DETAIL = auto()  # Kept with a failure's messages, but is not its check.
    TRAILER = auto()  # Likewise, but comes after the failure.
    CHECK = auto()  # Explains a failure that follows. Alone it is none, as a caller may recover.
    FATAL = auto()  # Likewise, but is a failure even if nothing follows.
    SITE = auto()  # Says what failed, after the checks that say why.
    SEQUEL = auto()  # Follows from a failure that a caller ignored. With none before, it is one.
    REPORT = auto()  # A caller's report of the error code.


class ErrorPattern(NamedTuple):
    regex: re.Pattern[str]
    role: Role
    kind: Kind | None = None
    cause: Cause | None = None
    code: int | None = None  # The error code that goes with it, where the message has none.


def _pattern(
    role: Role, text: str, kind: Kind | None = None, cause: Cause | None = None, code: int = 0
) -> ErrorPattern:
    """Compile `text`, in which `<name>` stands for a group that `_GROUPS` describes."""
    groups = re.sub(r"<(\w+)>", lambda name: f"(?P{name[0]}{_GROUPS[name[1]]})", text)
    return ErrorPattern(re.compile(groups), role, kind, cause, code or None)


_NUMBER, _NAME = r"\d{1,18}", r"[\w:.$-]{1,200}"
_GROUPS = {
    **dict.fromkeys(["instruction", "op_index", "input", "memory_id", "decimal_code"], _NUMBER),
    **dict.fromkeys(["requested", "available", "offset", "dtype_number"], _NUMBER),
    **dict.fromkeys(["op", "backend", "method"], _NAME),
    "code": r"[0-9a-fA-F]{1,8}\b",
    "dtype_name": r"\w{1,30}",
    "shape": r"[\d, ]{0,200}",
}
_CHECKED = r"(?:Check failed \(.*\): )?"
_ASSERT = r"In function .{1,200}?\(\), assert failed"
_OUT_OF_RANGE = r"(?:indices_ptr\[|.{0,40}[Ii]ndex.{0,60} out of (?:bounds|range))"
_NOISE, _DETAIL, _TRAILER, _CHECK, _FATAL, _SITE, _SEQUEL, _REPORT = Role

_INSTRUCTIONS = [
    _pattern(
        _SITE,
        r"KernelCall failed at instruction \d+:<instruction> in operator <op>: 0x<code>",
        Kind.KERNEL,
    ),
    _pattern(
        _SITE,
        r"CALL_DELEGATE execute failed at instruction <instruction>: 0x<code>",
        Kind.DELEGATE,
    ),
    _pattern(_SITE, r"Init failed for backend <backend>: 0x<code>", Kind.DELEGATE_INIT),
    _pattern(
        _SITE,
        r"Failed to (?:load data|get compile specs) for backend <backend>",
        Kind.DELEGATE_INIT,
        Cause.DAMAGED,
    ),
    _pattern(_SITE, r"Missing operator: \[<op_index>\] <op>", Kind.MISSING_OPERATOR, code=0x14),
    _pattern(_SITE, r"Backend <backend> is not registered", Kind.MISSING_BACKEND, code=0x20),
    _pattern(
        _SITE, r"Backend <backend> is not available", Kind.MISSING_BACKEND, Cause.UNAVAILABLE, 0x20
    ),
    _pattern(_SITE, r"dtype '<dtype_number>' not selected for operator <op>", Kind.EXCLUDED_DTYPE),
]
_INPUTS = [
    _pattern(_SITE, text, Kind.INPUT, cause, code)
    for cause, code, text in (
        (Cause.COUNT, 0x12, r"Invalid number of inputs provided\. Expected \d+, but got \d+"),
        (Cause.COUNT, 0x12, r"The length of given input array \(\d+\) must be same as"),
        (Cause.COUNT, 0x12, r"Input index \(\d+\) must be less than the number of inputs in"),
        (Cause.COUNT, 0x12, r"Given input index must be less than the number .* got \d"),
        (Cause.COUNT, 0x12, r"input size: \d+ does not match method input size"),
        (Cause.DTYPE, 0x12, r"Input <input> has unexpected scalar type: expected <dtype_name>"),
        (
            Cause.DTYPE,
            0x12,
            r"The <input>-th input tensor's scalartype does not .* but expected <dtype_number>",
        ),
        (Cause.DTYPE, 0x12, r"Input <input> was expected to (?:have type \w+|be a Tensor .*) but"),
        (Cause.DTYPE, 0x12, r"The <input>-th input of method should have the same type"),
        (Cause.FIXED_VALUE, 0x12, r"The <input>-th input of method should have the same value"),
        (None, 0x10, r"Error resizing tensor at input <input>"),
        (None, 0x12, r"Error (?:copying|sharing) tensor data at input <input>"),
        (None, 0x12, r"Error setting (?:input|data_ptr) <input>: 0x[0-9a-f]"),
        (
            Cause.DIM_ORDER,
            0,
            r"(?:RuntimeError: )?Input <input> for method <method> should be contiguous or",
        ),
    )
]
_MEMORY = [
    _pattern(
        _FATAL,
        r"Memory allocation failed: <requested>B requested \(adjusted for alignment\), "
        r"<available>B available",
        Kind.POOL,
        Cause.METHOD_POOL,
        0x21,
    ),
    _pattern(
        _FATAL, r"allocate\(\) on zero-capacity allocator", Kind.POOL, Cause.METHOD_POOL, 0x21
    ),
    _pattern(
        _FATAL,
        r"offset_bytes \(<offset>\) \+ size_bytes \(<requested>\) >= allocator size "
        r"\(<available>\) for memory_id <memory_id>",
        Kind.POOL,
        Cause.PLANNED_POOL,
        0x21,
    ),
    _pattern(
        _SITE,
        rf"{_ASSERT} .*Could not allocate memory for (?:memory )?planned buffer .*size <requested>",
        Kind.POOL,
        Cause.PLANNED_POOL,
    ),
    # Attention's kernel falls back on the heap after either of these two.
    _pattern(_CHECK, r"No temp allocator provided", Kind.POOL, Cause.TEMP_POOL, 0x20),
    _pattern(
        _CHECK,
        r"Failed to allocate temp memory\. Bytes requested: <requested>",
        Kind.POOL,
        Cause.TEMP_POOL,
        0x21,
    ),
    _pattern(
        _CHECK,
        r"Failed to allocate scratch buffer of <requested> bytes from temp_allocator",
        Kind.POOL,
        Cause.TEMP_POOL,
        0x21,
    ),
]
_FILES = [
    _pattern(_FATAL, text, kind, cause, code)
    for kind, cause, code, text in (
        (Kind.PROGRAM, Cause.VERSION, 0x23, r"Program identifier 'ET\d\d' != expected 'ET\d\d'"),
        (Kind.PROGRAM, Cause.VERSION, 0x23, r"Program schema version \d+ is newer than"),
        (Kind.PROGRAM, Cause.VERSION, 0x23, r"PTE file relies on the constant_buffer path"),
        (Kind.PROGRAM, Cause.VERSION, 0x23, r"Unknown KernelTypes value \d+ at index"),
        (Kind.PROGRAM, Cause.VERSION, 0x23, r"Invalid or unsupported ScalarType \d"),
        (Kind.PROGRAM, Cause.DAMAGED, 0x23, r"Program identifier '.{0,4}' != expected 'ET\d\d'"),
        (Kind.PROGRAM, Cause.DAMAGED, 0x23, r"File size is too small\. Expected file size .* \d"),
        (Kind.PROGRAM, Cause.DAMAGED, 0x23, r"Program data size \d+ is too small"),
        (Kind.PROGRAM, Cause.DAMAGED, 0x23, r"Root table offset \d+ is invalid for program"),
        (Kind.PROGRAM, Cause.DAMAGED, 0x23, r"Verification failed; data may be truncated or"),
        (Kind.PROGRAM, Cause.DAMAGED, 0x23, r"Program validation failed: likely a corrupt"),
        (Kind.PROGRAM, Cause.DAMAGED, 0x23, r"Extended header may be corrupt"),
        (Kind.PROGRAM, Cause.ALIGNMENT, 0x12, r"Program data 0x\S+ must be aligned to \d"),
        (Kind.DATA_FILE, Cause.VERSION, 0x24, r"FlatTensor schema version \d+ is newer than"),
        (Kind.DATA_FILE, Cause.DAMAGED, 0x24, r"FlatTensor identifier '.{0,4}' != expected 'FT\d"),
        (Kind.DATA_FILE, Cause.DAMAGED, 0x24, r"Failed to parse FlatTensor header with error"),
        (Kind.DATA_FILE, Cause.DAMAGED, 0x24, r"File size is too small; .* from flat_tensor"),
        (Kind.DATA_FILE, Cause.MISSING_DATA, 0x24, r"Cannot retrieve external tensor with fqn: "),
    )
] + [
    _pattern(_CHECK, text, kind, cause)
    for kind, cause, text in (
        (Kind.DATA_FILE, Cause.MISSING_DATA, r"(?:named_data_map|external_data_map) is null"),
        (Kind.DATA_FILE, Cause.MISSING_DATA, r"Failed to get constant data for key \S+ from"),
        (Kind.DATA_FILE, Cause.OTHER_DATA, r"(?:Scalar type|Dim|Sizes|Dim order) mismatch\. Exp"),
        (Kind.DATA_FILE, Cause.OTHER_DATA, r"Failed to get metadata for key \S"),
        (Kind.PROGRAM, Cause.DAMAGED, r"File .*: offset \d+ \+ size \d+ > file_size_ \d"),
        (Kind.PROGRAM, Cause.DAMAGED, r"offset \d+ \+ size \d+ > size_ \d"),
        (Kind.DATA_FILE, Cause.UNREADABLE, r"Failed to open .*\.ptd: .* \(\d+\)$"),
        (Kind.PROGRAM, Cause.UNREADABLE, r"Failed to open .*: .* \(\d+\)$"),
        # An LLM's runner asks for methods that a program need not have.
        (Kind.PROGRAM, Cause.NO_METHOD, r"No method named '<method>' in program"),
        (
            None,
            Cause.VERSION,
            r"\w+ Delegate Serialization Format version identifier '.{0,4}' != expected",
        ),
    )
]
_REGISTRY = [
    _pattern(_CHECK, r"Re-registering \S+, from", Kind.ABORT, Cause.REGISTERED_TWICE),
    _pattern(_CHECK, r"The total number of kernels to be .* \d", Kind.ABORT, Cause.REGISTRY_FULL),
    _pattern(
        _SITE,
        rf"{_ASSERT} .*Kernel registration failed with error (?:22\b|\d+, Re-registering)",
        Kind.ABORT,
        Cause.REGISTERED_TWICE,
    ),
    _pattern(
        _SITE,
        rf"{_ASSERT} .*Kernel registration failed with error 21\b",
        Kind.ABORT,
        Cause.REGISTRY_FULL,
    ),
]
#: These may be anywhere in a line, after an exception's class or an application's own words; but
#: not after a quotation mark, as in a script that tests for them.
_REPORTS = [
    _pattern(_REPORT, f"(?=.*(?:0x|Code=)).*?(?<![\"'`]){text}")
    for text in (
        r"(?:Execution|Loading) of method <method> failed with status 0x<code>",
        r"Failed to (?:execute|load) method <method>, error: 0x:?<code>",
        r"executing execution plan for method '<method>' failed with error: 0x<code>",
        r"loading (?:program|method <method>) failed with error:? 0x<code>",
        r"method->\w+\(\) (?:for method '<method>' )?failed with error 0x<code>",
        r"Method execution failed with status 0x<code>",
        r"Failed to (?:load program|load data map .*|create \w+DataLoader .*), error: 0x:?<code>",
        r"[Ff]ailed to (?:get|retrieve) method.meta for (?:method )?<method>,? "
        r"(?:error:? )?0x:?<code>",
        r"(?:Could not|Failed to) prepare inputs:? 0x<code>",
        r"Program loading failed @ \S+ 0x<code>",
        r"(?:DataLoader::from|FlatTensorDataMap::load)\(\) failed.*: 0x<code>",
        r"\[Execu[Tt]orch Error 0x<code>\](?:.* for method:? '?<method>)?",
        r"Domain=org\.pytorch\.executorch\.error Code=<decimal_code>",
    )
]
_CONSEQUENCES = [
    _pattern(_REPORT, r"There are \d+ instructions don't have corresponding operator", code=0x14),
    _pattern(_SEQUEL, r"Input <input> has not been set", Kind.INPUT, Cause.COUNT, 0x12),
    _pattern(_SEQUEL, r"input <input> is none", Kind.INPUT, Cause.COUNT, 0x12),
    _pattern(_SEQUEL, rf"{_ASSERT}.*(?:hasValue_|\.ok\(\)|Error::Ok)", Kind.ABORT),
    _pattern(
        _SITE,
        rf"{_ASSERT} .*Unhandled dtype (?:<dtype_name> for <op>)?",
        Kind.ABORT,
        Cause.DTYPE,
    ),
    _pattern(_SITE, rf"{_ASSERT} \(.*\): {_OUT_OF_RANGE}", Kind.ABORT, Cause.INDEX),
    _pattern(_SITE, rf"{_ASSERT}[ :]", Kind.ABORT),
]
_CHECKS = [
    _pattern(_CHECK, text, cause=cause)
    for cause, text in (
        (Cause.RANK, r"Attempted to change the tensor rank which is immutable"),
        (
            Cause.STATIC_SHAPE,
            r"Attempted to resize a static tensor(?:\. Expected shape \(<shape>\))?",
        ),
        (Cause.BOUND, r"Attempted to resize a bounded tensor with"),
        (Cause.DIM_ORDER, r"Expected tensor to have [a-z ]+ dim order, but got"),
        (Cause.DIM_ORDER, rf"{_CHECKED}\d+ input tensors have different dim orders"),
        (Cause.DIM_ORDER, r"Check failed \(!?\w*(?:same|default|channels_last)_dim_order\("),
        (Cause.DTYPE, r"Unhandled dtype <dtype_name> for "),
        (Cause.DTYPE, r"Check failed \(.*(?:same_dtype|scalar_type\(\) ==)"),
        (Cause.INDEX, rf"Check failed \(.*\): {_OUT_OF_RANGE}"),
        (None, r"Check failed \("),
    )
]
_OTHERS = [
    _pattern(_TRAILER, r"arg \d+ with type id \d"),
    _pattern(_DETAIL, r"kernel '\S+' not found\.|dim_order\(\d+\): \d"),
    _pattern(_DETAIL, r"dtype: \d+ \| dim order: \[|\d+,$|\]$|key: \S+, is_fallback|=+ Kernels"),
    _pattern(_DETAIL, r"Failed parsing .*at index \d+: 0x<code>|getTensorDataPtr\(\) failed: 0x"),
    _pattern(_NOISE, r"Output \d+ is memory planned, or is a constant|!!DEPRECATED!!"),
    _pattern(_NOISE, r"Reading file /sys/|Failed to open midr file|CPU info and manual query"),
    _pattern(_NOISE, r"InternalConsistency verification requested but not available"),
    _pattern(_NOISE, r"Cannot execute until method|Inputs? can not be set until method"),
]
PATTERNS = [
    *_INSTRUCTIONS,
    *_INPUTS,
    *_MEMORY,
    *_FILES,
    *_REGISTRY,
    *_REPORTS,
    *_CONSEQUENCES,
    *_CHECKS,
    *_OTHERS,
]
#: Rules out most lines of a log at once.
ANY_PATTERN = re.compile(
    "|".join(re.sub(r"\?P<\w+>", "?:", each.regex.pattern) for each in PATTERNS)
)
#: Known messages in words so common that any other library may print them.
COMMON_WORDING = re.compile(
    r"[Ii]nput \d+ (?:is none|has not been)|Error setting|Failed to open|Verification failed"
)
#: A backend's name has one of these words in it, which other software's "Backend TkAgg" lacks.
FOREIGN_BACKEND = re.compile(r"Backend (?!\S*(?:Backend|Delegate))")
MAX_ERROR_CODE = 0xFF
#: A runner asks an LLM for these settings, and has a default for each.
OPTIONAL_METHODS = ("get_", "use_", "enable_")
#: Files of the runtime whose messages are never about a failure.
HARMLESS_FILES = ("cpuinfo_utils.cpp", "threadpool.cpp")


def is_abort(message: str) -> bool:
    """Return whether the process ends with this message."""
    return re.match(_ASSERT, message) is not None
