from tests.helpers.browser import visit  # noqa: F401
from tests.helpers.reviews import history  # noqa: F401
from tests.helpers.viewing import start  # noqa: F401
