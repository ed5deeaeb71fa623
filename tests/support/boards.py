"""Console logs of the Arm runner, around what its performance monitor really prints."""

import base64

from tests.support.cases import DATA

REPORTS = DATA / "backends" / "arm_runner"
OLD = (REPORTS / "0.7.0-u55.log").read_text()
NEW = (REPORTS / "1.4.1-u85.log").read_text()
WRAPPED = (REPORTS / "wrapped.log").read_text()


def logged(*lines):
    return "".join(f"I [executorch:arm_executor_runner.cpp:492 main()] {line}\n" for line in lines)


BOOT = logged("Model buffer loaded, has 1 methods", "Running method forward", "Input prepared.")


def pools(program_bytes=944):
    return logged(
        f"model_pte_program_size:     {program_bytes} bytes.",
        f"model_pte_loaded_size:      {program_bytes} bytes.",
        "method_allocator_used:     344 / 512  free: 168 ( used: 67 % ) ",
        "method_allocator_planned:  64 bytes",
        "method_allocator_loaded:   256 bytes",
        "method_allocator_input:    24 bytes",
        "method_allocator_executor: 0 bytes",
        "peak_temp_allocator:       96 / 2048 free: 1952 ( used: 4 % ) ",
    )


def printed_dump(dump):
    command = f'echo "{base64.b64encode(dump).decode()}" | base64 -d >etdump.bin'
    return f"#[RUN THIS]\n{command}\n#[END]\n"


def whole_run(report=NEW, program_bytes=944, dump=None):
    ending = (printed_dump(dump) if dump else "") + logged("Program complete, exiting.")
    return BOOT + report + "Output[0][0]: (float) 0.500000\n" + pools(program_bytes) + ending
