from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runmeter import decode_identity, encode_identity
from tests.retention.stored import aged

# What an escape could be mistaken for, in text, in hex and in bytea's own notation.
PIECES = ["\0", "%", "%25", "%00", "k1:", "k1", "\\", "\\000", "\\x", "00", "25", "<", "\x02P", " "]
identities = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=8).map("".join)

BOTH_WAYS = """
    SELECT runmeter.encode_identity(utf8) AS stored,
           runmeter.decode_identity(runmeter.encode_identity(utf8)) AS utf8
    FROM unnest($1::bytea[]) AS utf8
"""


async def test_users_that_differ_by_a_nul_stay_distinct(store, rows):
    users = ["a\0b", "ab", "a%00b", "k1:a%00b", ""]
    await store(aged(1), *(aged(1, user_id=user) for user in users))
    stored = rows(
        """SELECT user_id, runmeter.decode_identity(user_id) AS utf8
           FROM runmeter.agent_usage_turns WHERE user_id IS NOT NULL"""
    )
    assert sorted(decode_identity(row["user_id"]) for row in stored) == sorted(users)
    assert sorted(row["utf8"].decode() for row in stored) == sorted(users)

    find = "SELECT user_id FROM runmeter.agent_usage_turns WHERE user_id = runmeter.encode_identity"
    assert rows(find + r"('a\000b'::bytea)") == [{"user_id": "k1:a%00b"}]
    assert rows(find + "('k1:a%00b')") == [{"user_id": "k1:k1:a%2500b"}]


@settings(
    derandomize=True,
    deadline=None,
    max_examples=10,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.lists(identities, min_size=30, max_size=30))
def test_sql_encodes_and_decodes_as_python_does(rows, texts):
    assert rows(BOTH_WAYS, [text.encode() for text in texts]) == [
        {"stored": encode_identity(text), "utf8": text.encode()} for text in texts
    ]
    assert [decode_identity(encode_identity(text)) for text in texts] == texts
