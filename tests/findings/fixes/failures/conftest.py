import string

import pytest

from etdb.queries.failures.fixes import TEMPLATES
from tests.findings.fixes.failures.device.application import Device


@pytest.fixture
def device(db, tmp_path, request, monkeypatch):
    """A `Device`, on which the test must meet each fix that it says it `applies`."""
    monkeypatch.setenv("OPENVINO_LIB_PATH", str(tmp_path / "absent.so"))
    yield (device := Device(db, tmp_path))
    for key in getattr(request.function, "applied", ()):
        pieces = [piece for piece, *_ in string.Formatter().parse(TEMPLATES[key])]
        assert any(all(piece in fix for piece in pieces) for fix in device.fixes), device.fixes
