"""Calibrating on data like the real data removes the measured error that a poor range causes."""

import pytest

from tests.support.quantized import quantized


@pytest.mark.exhaustive
def test_calibrating_on_data_like_the_real_data(db, tmp_path):
    def fixes(name, **options):
        files = quantized(**options).write(tmp_path / name)
        db.load(files.quantized, model=name)
        db.quantization(name, inputs=[files.inputs], save=True)
        return list(db.findings(name).query("kind == 'quantization'").fix)

    [fix] = fixes("narrow", narrow=True)
    assert fix.startswith("Calibrate between `prepare_pt2e` and `convert_pt2e`")
    assert not fixes("sound")
