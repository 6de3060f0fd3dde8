"""The auditor's own account: events gathered into runs and turns, and priced from the files."""

import math
import tomllib
from collections import defaultdict
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from tests.chaos.auditor.evidence import events_of

BACKFILL_VERSION = 2


class Event(NamedTuple):
    type: str
    iteration: int
    at_ms: int
    says: dict | None


class Run:
    """Without a header, it is known only from its children."""

    def __init__(self, key, root):
        self.key, self.root = key, root
        self.header = self.service = self.producer = None
        self.events = {}
        self.filled_slots = set()

    def _said_by(self, *types):
        return [event.says for event in self.events.values() if event.type in types]

    @cached_property
    def calls(self):
        return self._said_by("model_finished")

    @cached_property
    def end(self):
        return next(iter(self._said_by("finished", "failed")), None)

    @cached_property
    def calls_made(self):
        if self.end:
            return self.end["model_calls"]
        return max([len(self._said_by("model_call")), *(call["number"] for call in self.calls)])

    @cached_property
    def known_missing(self):
        holes = sum(number not in self.events for number in range(max([0, *self.events]) + 1))
        return max(holes, self.calls_made - len(self.calls)) if self.end else holes

    @property
    def missing_children(self):
        return self.end["children"] - len(self.filled_slots) if self.end else 0

    @property
    def complete(self):
        return bool(self.end) and not self.known_missing


def root_of(segment):
    return segment.get("parent", {}).get("root_key", segment["run_key"])


def gather(records):
    """The runs that these records tell of, by key."""
    runs = {}
    for record in records:
        for segment, sequence, *event in events_of(record):
            key = segment["run_key"]
            run = runs.get(key) or runs.setdefault(key, Run(key, root_of(segment)))
            if not run.header:
                run.header, run.service = segment, record["service"]
                run.producer = record["producer"]
            run.events.setdefault(sequence, Event(*event))
    return runs


def into_turns(runs):
    """The runs of each turn by key, with those that are known only from their children."""
    turns = defaultdict(dict)
    for run in runs:
        turns[run.root][run.key] = run
    for root, family in turns.items():
        family.setdefault(root, Run(root, root))
        for link in [
            run.header["parent"] for run in family.values() if run.header and run.key != root
        ]:
            parent = family.setdefault(link["run_key"], Run(link["run_key"], root))
            parent.filled_slots.add(link["slot"])
    return turns


def is_reported(call):
    return {"input_tokens", "output_tokens"} <= call.keys()


def micro_usd(pico_usd):
    return math.floor(Fraction(pico_usd, 10**6) + Fraction(1, 2))


class Rates:
    def __init__(self, files, effective_from_ms):
        tables = [tomllib.loads(path.read_text()) for path in files]
        self._rates = {table["version"]: table["prices"] for table in tables}
        self._effective_from_ms = effective_from_ms

    def version(self, header):
        if "pin" in header:
            return header["pin"]["version"]
        start_ms = header["root_started_at_ms"]
        return max(v for v, from_ms in self._effective_from_ms.items() if from_ms <= start_ms)

    def price(self, call, header, *, backfilled=True):
        """Its cost in pico-USD or None, and the version that gave it."""
        own = self.version(header)
        for version in (own, BACKFILL_VERSION) if backfilled else (own,):
            if (cost := self._cost(call, version)) is not None:
                return cost, version
        return None, None

    def _cost(self, call, version):
        rates = self._rates[version].get(f"{call['provider']}/{call['model']}")
        if rates is None or not is_reported(call):
            return None
        tokens = {kind: call.get(f"{kind}_tokens", 0) for kind in ("cache_read", "cache_write")}
        tokens |= {"input": call["input_tokens"] - sum(tokens.values())}
        tokens |= {"output": call["output_tokens"]}
        billed = [
            (n, rates.get(f"{kind}_micro_usd_per_million")) for kind, n in tokens.items() if n
        ]
        if any(rate is None for _, rate in billed):
            return None
        return sum(count * rate for count, rate in billed)
