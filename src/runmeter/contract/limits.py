"""The bounds of the wire format. Lengths count characters."""

import re
from typing import Final

WIRE_VERSION: Final = 2
MAX_RECORD_BYTES = 512 * 1024
# The rest is for the record's own fields, and for Kafka's framing.
MAX_PAYLOAD_BYTES = MAX_RECORD_BYTES - 4096
MAX_SEGMENTS = 8192  # more than fit in a record, if each has a real key and an event

MAX_NAME_LENGTH = 256
MAX_IDENTITY_LENGTH = 512
MAX_LABELS = 32
MAX_LABEL_KEY_LENGTH = 128

MAX_UNITS = 32
MAX_TOKENS = 10**12
MAX_SEQUENCE = 10**9
# The earliest time that can be given. One in too large a unit, such as seconds, is far below it.
MIN_TIME_MS = 946_684_800_000  # 2000-01-01
MAX_TIME_MS = 4_102_444_800_000  # 2100-01-01
MAX_PRICE_VERSION = 2**31 - 1

KEY_PATTERN = r"^[0-9A-Za-z_-]{1,64}$"
# No spaces, so that a sentence cannot pass for a code.
CODE_PATTERN = r"^[A-Za-z0-9_.:-]{1,128}$"
DOLLARS_PATTERN = r"^[0-9]{1,12}(\.[0-9]{1,30})?$"
NAME_PATTERN = r"^[^\x00-\x1f]+$"
# What providers call the tier whose rates stand directly under a model's key.
STANDARD_TIERS = ("standard", "default", "auto", "on_demand")
# A service tier may begin with a region, as in `regional_flex` and `eu-west-1`.
REGION_OF_TIER = re.compile(r"(regional|[a-z]{2,4}(-[a-z]+)+-[0-9]+)(?=_|$)")

HEARTBEAT_INTERVAL_S = 30
# Of a receiver's own records. Their spans each name another.
RECEIVER_SERVICE = "runmeter-receiver"
# A unit that says that the counts are sums over so many requests. It is not billed itself.
SUMMED_REQUESTS = "summed_requests"
