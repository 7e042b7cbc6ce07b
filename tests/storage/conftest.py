from tests.support.trail import trail  # noqa: F401
