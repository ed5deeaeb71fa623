"""A runner on the real runtime, with the flags and files of ExecuTorch's executor_runner."""

import argparse
from pathlib import Path

import torch
from executorch.extension.pybindings import _C as runtime

DTYPES = {4: torch.int64, 6: torch.float32}


def read_inputs(meta, files):
    for position in range(meta.num_inputs()):
        tensor = meta.input_tensor_meta(position)
        dtype, shape = DTYPES[tensor.dtype()], tensor.sizes()
        if files:
            content = bytearray(Path(files[position]).read_bytes())
            yield torch.frombuffer(content, dtype=dtype).reshape(shape)
        else:
            yield torch.ones(shape, dtype=dtype)


def main():
    parser = argparse.ArgumentParser()
    for flag in ("model_path", "etdump_path", "data_path", "inputs", "output_file", "debug_path"):
        parser.add_argument(f"--{flag}")
    parser.add_argument("--method_name", default="forward")
    parser.add_argument("--num_executions", type=int, default=1)
    flags = parser.parse_args()
    program = runtime._load_program(
        flags.model_path,
        data_path=flags.data_path,
        enable_etdump=True,
        debug_buffer_size=1 << 20 if flags.debug_path else 0,
    )
    method = program.load_method(flags.method_name)
    files = flags.inputs and flags.inputs.split(",")
    for _ in range(flags.num_executions):
        outputs = method(list(read_inputs(program.method_meta(flags.method_name), files)))
    for position, output in enumerate(outputs if flags.output_file else ()):
        output.numpy().tofile(f"{flags.output_file}-{position}.bin")
    program.write_etdump_result_to_file(flags.etdump_path, flags.debug_path)


if __name__ == "__main__":
    main()
