"""Write several files into a folder: all of them are replaced, or none is."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from etdb.output.files import make_folder, replacing
from etdb.output.scratch import scratch_path


@contextmanager
def replacing_in(folder: Path) -> Iterator[Callable[[str], Path]]:
    """Yield a function from file name to temporary path. Replace all the files, or none."""
    # Closing `drafts` renames the files. If one rename fails, `undoing` reverts the others.
    with ExitStack() as undoing, ExitStack() as drafts:
        undoing.enter_context(_new_folder(folder))

        def draft_of(name: str) -> Path:
            path = folder / name
            draft = drafts.enter_context(replacing(path))
            if draft != path:
                undoing.enter_context(_restored_on_failure(Path(os.path.realpath(path))))
            return draft

        yield draft_of


@contextmanager
def _new_folder(folder: Path) -> Iterator[None]:
    new = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        make_folder(folder)
        yield
    except BaseException:
        for path in new:
            with suppress(OSError):
                path.rmdir()
        raise


@contextmanager
def _restored_on_failure(target: Path) -> Iterator[None]:
    """Restore `target` on failure: a later rename can fail, as when Excel has that file open."""
    existed = target.exists()
    with scratch_path(target.parent) as kept:
        if existed:
            _link_or_copy(target, kept)
        try:
            yield
        except BaseException:
            with suppress(OSError):  # If it cannot be restored, it was never replaced either.
                kept.replace(target) if existed else target.unlink()
            raise


def _link_or_copy(source: Path, copy: Path) -> None:
    try:
        os.link(source, copy)
    except OSError:
        shutil.copy2(source, copy)
