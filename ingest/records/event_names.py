"""The names that the ExecuTorch runtime gives its own events."""

METHOD_EVENT = "Method::execute"
LOAD_EVENTS = ("Program::load", "Program::load_method", "Method::init")
KERNEL_PREFIX = "native_call_"

#: The event that spans a whole instruction, and the kind of that instruction.
INSTRUCTION_KINDS = {
    "OPERATOR_CALL": "kernel",
    "DELEGATE_CALL": "delegate",
    "JF_CALL": "jump",
    "MOVE_CALL": "move",
    "FREE_CALL": "free",
}
