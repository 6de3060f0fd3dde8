from functools import partial

import pytest

from runmeter import History
from tests.reports import usage


@pytest.fixture
def store(database_url):
    """Stores segments, in a database with prices that keeps turns for a century."""
    usage.publish_prices(database_url)
    usage.keep_for_days(database_url, 36_500)
    return partial(usage.store, database_url)


@pytest.fixture
def history(database_url):
    with History(database_url) as history:
        yield history
