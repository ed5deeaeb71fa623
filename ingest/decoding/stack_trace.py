"""Find the line of the model's own source in a node's stack trace."""

import re
from functools import lru_cache
from typing import NamedTuple

_HEADER = re.compile(r'\s*File "(.*)", line (\d{1,9})(?:, in (.*))?')
_LIBRARIES = ("torch", "torchao", "executorch")
_INSTALL_FOLDERS = ("site-packages", "dist-packages")
# transformers keeps the code of a downloaded model in the last.
_PACKAGE_FOLDERS = (*_INSTALL_FOLDERS, "transformers_modules")
# Outside site-packages a folder called `torch` may be the user's own, so match its subfolders too.
_CHECKOUT = re.compile(
    r"(^|/)(torch/(_\w+|nn|fx|ao|export|autograd|amp|utils|functional)(/|\.py$)"
    r"|torchao/(quantization|dtypes|utils)(/|\.py$)"
    r"|executorch/(exir|backends|devtools|export|extension/(export_util|llm/export))/)"
)
_MODEL_SOURCE = re.compile(r"(^|/)executorch/(examples|extension/llm/modules)/")
_PASS_THROUGH = re.compile(r"(return |\w+ = )?[\w.]+\((\w+, )?\*\w+, \*\*\w+\)")


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    code: str  # Empty if the trace does not quote it.


@lru_cache(maxsize=4096)
def user_frame(stack_trace: str) -> Frame | None:
    """Return the innermost frame in the model's source, or else the innermost of the rest."""
    frames = model_frames(stack_trace)
    return frames[-1] if frames else None


def model_frames(stack_trace: str) -> tuple[Frame, ...]:
    """Return the frames in the model's source, outermost first; if there are none, the rest."""
    frames = _frames(stack_trace)
    written = [frame for frame in frames if "<eval_with_key>" not in frame.file]
    outside = [frame for frame in written if not is_library_code(frame.file)]
    own = [frame for frame in outside if not _PASS_THROUGH.fullmatch(frame.code)]
    return tuple(own or outside or written or frames)


def is_users(file: str) -> bool:
    """Return whether a file is the user's own, and not a model that came with some package."""
    path = file.replace("\\", "/")
    is_packaged = any(f"/{folder}/" in path for folder in _PACKAGE_FOLDERS)
    return not (is_packaged or is_library_code(path) or _MODEL_SOURCE.search(path))


def _frames(stack_trace: str) -> list[Frame]:
    lines = stack_trace.splitlines()
    frames = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if header := _HEADER.match(line):
            code = "" if _HEADER.match(following) else following.strip()
            frames.append(Frame(header[1], int(header[2]), (header[3] or "").strip(), code))
    return frames


def is_library_code(file: str) -> bool:
    """Return whether a file is the machinery of torch, torchao or ExecuTorch."""
    path = file.replace("\\", "/")
    for folder in _INSTALL_FOLDERS:
        _, found, inside = path.rpartition(f"/{folder}/")
        if found:
            return inside.partition("/")[0] in _LIBRARIES and not _MODEL_SOURCE.search(inside)
    return _CHECKOUT.search(path) is not None and not _MODEL_SOURCE.search(path)
