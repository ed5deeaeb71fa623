"""The kinds and causes of a failed run, and the runtime's error codes."""

from enum import Enum
from typing import NamedTuple


class FailureKind(str, Enum):
    """What failed."""

    KERNEL = "kernel"
    DELEGATE = "delegate"
    DELEGATE_INIT = "delegate_init"
    MISSING_OPERATOR = "missing_operator"
    MISSING_BACKEND = "missing_backend"
    EXCLUDED_DTYPE = "excluded_dtype"
    POOL = "pool"
    INPUT = "input"
    PROGRAM = "program"
    DATA_FILE = "data_file"
    ABORT = "abort"  # Any other fatal check.
    ERROR = "error"  # A caller reported an error code, and no known message explains it.
    CRASH = "crash"  # The process ended, and no known message explains it.
    TIMEOUT = "timeout"  # Only `etdb run` knows of this and the next.
    OUT_OF_MEMORY = "out_of_memory"


class FailureCause(str, Enum):
    """What the failed check was about."""

    INDEX = "index"
    COUNT = "count"
    DTYPE = "dtype"
    RANK = "rank"
    STATIC_SHAPE = "static_shape"
    BOUND = "bound"
    DIM_ORDER = "dim_order"
    FIXED_VALUE = "fixed_value"
    METHOD_POOL = "method_pool"
    TEMP_POOL = "temp_pool"
    PLANNED_POOL = "planned_pool"
    UNREADABLE = "unreadable"
    DAMAGED = "damaged"
    VERSION = "version"
    ALIGNMENT = "alignment"
    NO_METHOD = "no_method"
    MISSING_DATA = "missing_data"
    OTHER_DATA = "other_data"
    UNAVAILABLE = "unavailable"
    REGISTERED_TWICE = "registered_twice"
    REGISTRY_FULL = "registry_full"


class ErrorCode(NamedTuple):
    name: str  # As in the runtime's `Error`.
    meaning: str


ERROR_CODES = {
    0x01: ErrorCode("Internal", "a fault inside the runtime or a backend"),
    0x02: ErrorCode("InvalidState", "something that the call needs was not loaded or set"),
    0x03: ErrorCode("EndOfMethod", "no instruction is left to step through"),
    0x04: ErrorCode("AlreadyLoaded", "it was loaded twice"),
    0x10: ErrorCode("NotSupported", "the program or this build does not allow that"),
    0x11: ErrorCode("NotImplemented", "the runtime has no code for that yet"),
    0x12: ErrorCode("InvalidArgument", "a value, shape or dtype was refused"),
    0x13: ErrorCode("InvalidType", "a value was of the wrong type"),
    0x14: ErrorCode("OperatorMissing", "no kernel is registered for an operator"),
    0x15: ErrorCode("RegistrationExceedingMaxKernels", "the table of kernels is full"),
    0x16: ErrorCode("RegistrationAlreadyRegistered", "a kernel was registered twice"),
    0x20: ErrorCode("NotFound", "a backend, a weight or an allocator was not there"),
    0x21: ErrorCode("MemoryAllocationFailed", "an allocator ran out of memory"),
    0x22: ErrorCode("AccessFailed", "a file could not be opened or read"),
    0x23: ErrorCode("InvalidProgram", "the runtime cannot use this .pte"),
    0x24: ErrorCode("InvalidExternalData", "a .ptd is missing, damaged or of another export"),
    0x25: ErrorCode("OutOfResources", "a limit of the device or the build was reached"),
    0x30: ErrorCode("DelegateInvalidCompatibility", "the backend cannot use this compiled blob"),
    0x31: ErrorCode("DelegateMemoryAllocationFailed", "a backend ran out of memory"),
    0x32: ErrorCode("DelegateInvalidHandle", "a delegate was called that did not initialize"),
}
