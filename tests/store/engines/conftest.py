from tests.support.first_format import old  # noqa: F401
