"""A database and its roles, made as the manual says by an administrator who is no superuser."""

import asyncio
import secrets
from urllib.parse import urlsplit

from runmeter import PriceSchedule
from runmeter.sinks.database import Database
from runmeter.sinks.initialisation import initialise
from tests.deploy import manual
from tests.support import fetch

DAY_MS = 86_400_000
RATES = {"input_micro_usd_per_million": 2_500_000, "output_micro_usd_per_million": 10_000_000}
PRICES = PriceSchedule.from_dict({"version": 1, "prices": {"openai/gpt-4o": RATES}})


class Installation:
    """Its name takes the place of `runmeter`, because roles belong to the whole server."""

    def __init__(self, postgres):
        self.name = f"test_{secrets.token_hex(6)}"
        self._postgres = postgres
        self.password = secrets.token_hex(16)
        admin = self.role("admin")
        fetch(postgres.url, f"CREATE ROLE {admin} LOGIN CREATEROLE CREATEDB")
        self._set_password("admin")
        for statement in manual.block("CREATE ROLE"):
            fetch(self.url("admin", database="postgres"), statement.replace("runmeter", self.name))
        fetch(postgres.url, f"CREATE ROLE {self.role('runs')} LOGIN")
        for role in ("owner", "writer", "reader", "runs"):
            self._set_password(role)

    def role(self, role):
        return f"{self.name}_{role}"

    def url(self, role, *, database=None, port=None):
        server = urlsplit(self._postgres.url)
        place = f"{server.hostname}:{port or server.port}/{database or self.name}"
        return f"postgresql://{self.role(role)}:{self.password}@{place}"

    def init(self, prices=PRICES, **access):
        async def run():
            async with Database(self.url("owner")) as database:
                grants = {self.role(role): value for role, value in access.items()}
                return await initialise(
                    database,
                    duration_ms=DAY_MS,
                    counted_from=None,
                    prices=prices,
                    grants=grants,
                )

        return asyncio.run(run())

    def _set_password(self, role):
        fetch(self._postgres.url, f"ALTER ROLE {self.role(role)} PASSWORD '{self.password}'")
