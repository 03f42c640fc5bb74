from tests.helpers.reviews import history  # noqa: F401
