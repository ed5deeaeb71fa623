import pytest

from etdb.text.arguments import option, options_as_flags


@pytest.mark.parametrize(
    ("arguments", "keyword", "flag"),
    [
        (["clock_hz"], "clock_hz=", "--clock-hz"),
        (["replace", True], "replace=True", "--replace"),
        (["model", "my größe"], 'model="my größe"', "--model 'my größe'"),
        (["iterations", 0], "iterations=0", "--iterations 0"),
        (["tags", None, "--tag"], "tags=", "--tag"),
    ],
)
def test_an_option_is_named_as_the_reader_would_type_it(arguments, keyword, flag):
    with options_as_flags():
        assert option(*arguments) == flag
    assert option(*arguments) == keyword
