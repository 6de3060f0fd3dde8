from tests.support import fetch


def matches(row, **expected):
    found = {column: row[column] for column in expected}
    assert found == expected, f"{found} is not {expected}"
    return True


def everything_stored(database_url):
    """The text of every row of every table."""
    tables = fetch(database_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'runmeter'")
    union = " UNION ALL ".join(f"SELECT t::text FROM runmeter.{t['tablename']} t" for t in tables)
    return str(fetch(database_url, union))
