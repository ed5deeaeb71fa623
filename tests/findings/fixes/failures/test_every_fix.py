"""Every fix of a failure is applied by a test in this folder, or has a reason here why not."""

import importlib
from pathlib import Path

from etdb.queries.failures.fixes import TEMPLATES
from etdb.values.failures import FailureCause as Cause
from etdb.values.failures import FailureKind as Kind

NOT_APPLIED = {
    Kind.EXCLUDED_DTYPE: "It compiles the kernels again, and the wheel lacks their source.",
    Cause.REGISTRY_FULL: "It compiles the runtime again, and the wheel lacks its source.",
}


def test_each_fix_is_applied_or_has_a_reason():
    applied = {
        key
        for file in Path(__file__).parent.glob("test_*.py")
        for test in vars(importlib.import_module(f"{__package__}.{file.stem}")).values()
        if callable(test)
        for key in vars(test).get("applied", ())
    }
    assert TEMPLATES.keys() - applied == NOT_APPLIED.keys()
