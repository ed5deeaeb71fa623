from hypothesis import given
from hypothesis import strategies as st

from etdb.text.numbers import AtLeast, Below, number_cell, number_cells

_TIMES = st.floats(1e-9, 1e6)
_CELLS = st.none() | st.floats() | st.integers() | _TIMES.map(Below) | _TIMES.map(AtLeast)


@given(st.lists(_CELLS), st.integers(1, 6))
def test_a_column_is_formatted_as_its_cells_are(values, decimals):
    expected = ["-" if value is None else number_cell(value, decimals) for value in values]
    assert number_cells(values, decimals, "-") == expected
