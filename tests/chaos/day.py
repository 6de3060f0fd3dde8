"""A bad day: scenes of faults on live traffic, then calm, then the audit."""

import asyncio
import json
import random
import time
from collections import Counter

from tests.chaos.auditor.audit import audit, fingerprint
from tests.chaos.auditor.evidence import POISON_KEY, events_of
from tests.chaos.faults import FAULTS
from tests.chaos.proxy import NothingCaught

MOST_AT_ONCE = 8


def deal(dice, faults):
    """Scenes without end. Every kind comes first: each alone, if there are faults to spare."""
    deck = dice.sample(list(FAULTS), len(FAULTS))
    if faults >= 4 * len(FAULTS):
        yield from ([kind] for kind in deck)
        deck = []
    while True:
        deck = deck or dice.sample(
            list(FAULTS),
            counts=[fault.weight for fault in FAULTS.values()],
            k=sum(fault.weight for fault in FAULTS.values()),
        )
        yield take_scene(deck, dice.randint(4, MOST_AT_ONCE))


def take_scene(deck, size):
    scene, taken = [], set()
    for kind in list(deck):
        needs = FAULTS[kind].needs | {kind}
        if len(scene) < size and not needs & taken:
            scene.append(kind)
            taken |= needs
            deck.remove(kind)
    return scene


class Day:
    def __init__(self, site, *, seed, faults, events, say=print):
        self.landed = Counter()
        self._site, self._seed, self._faults, self._events = site, seed, faults, events
        self._say = say
        self._began = time.monotonic()
        self._sizes = {}

    async def live(self):
        """Returns the auditor's findings."""
        site = self._site
        await self._strike_all()
        while await self._events_accepted() < self._events:
            await asyncio.sleep(2)
        self._log("settling")
        await site.settle()
        self._log("auditing")
        async with site.connection() as connection:
            findings = await audit(site.evidence(), connection)
            before = await fingerprint(connection)
            self._log((await site.cli("replay")).strip().splitlines()[-1])
            if await fingerprint(connection) != before:
                findings.violations["replay"].append("a full replay changed the views")
        if site.complaints:
            findings.violations["processes"] = site.complaints
        return findings

    async def _strike_all(self):
        scenes = deal(random.Random(self._seed), self._faults)
        number = 0
        while True:
            missed = [kind for kind in FAULTS if kind not in {kind for kind, _ in self.landed}]
            if self.landed.total() < self._faults:
                scene = next(scenes)
                # A replay mends whatever the workers lost before it, and would hide that.
                if self.landed.total() > self._faults / 3:
                    scene = [kind for kind in scene if kind != "replay" or kind in missed]
            elif missed:
                scene = take_scene(missed, MOST_AT_ONCE)
            else:
                return
            number += 1
            async with asyncio.TaskGroup() as tasks:
                strikes = [tasks.create_task(self._strike(kind, number)) for kind in scene]
            self._log("; ".join(strike.result() for strike in strikes))
            await self._site.traffic()

    async def _strike(self, kind, scene_number):
        dice = random.Random(f"{self._seed}/{scene_number}/{kind}")
        await asyncio.sleep(dice.uniform(0, 1))
        try:
            how = await FAULTS[kind].strike(self._site, dice)
        except NothingCaught:
            how = None
        if how:
            self.landed[kind, how] += 1
        return f"{kind} ({how or 'missed'})"

    async def _events_accepted(self):
        await self._site.topic.copy()
        for life in self._site.topic.lives:
            for records in life.records.values():
                for key, value in records:
                    if value not in self._sizes and not key.startswith(POISON_KEY):
                        self._sizes[value] = sum(1 for _ in events_of(json.loads(value)))
        return sum(self._sizes.values())

    def _log(self, text):
        self._say(f"{time.monotonic() - self._began:5.0f} s {self.landed.total():4} faults  {text}")
