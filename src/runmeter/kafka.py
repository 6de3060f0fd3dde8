"""How every Kafka client of ours connects."""

import asyncio
from collections.abc import Callable
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from aiokafka.helpers import create_ssl_context

from runmeter.errors import InvalidSettings
from runmeter.settings import Settings


class _TokenHook(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, fetch: Callable[[], str]) -> None:
        self._fetch = fetch

    async def token(self) -> str:
        return await asyncio.to_thread(self._fetch)


def client_options(settings: Settings) -> dict[str, Any]:
    """The keyword arguments that aiokafka's producer, consumer and admin client share."""
    if not settings.kafka_servers:
        raise InvalidSettings("RUNMETER_URL must be set to kafka://HOST:PORT")
    options: dict[str, Any] = {
        "bootstrap_servers": settings.kafka_servers,
        "security_protocol": settings.kafka_security_protocol,
    }
    if settings.kafka_security_protocol.endswith("SSL"):
        options["ssl_context"] = create_ssl_context(
            cafile=settings.kafka_ca_file,
            certfile=settings.kafka_cert_file,
            keyfile=settings.kafka_key_file,
        )
    if settings.kafka_security_protocol.startswith("SASL"):
        password = settings.kafka_password
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = password.get_secret_value() if password else None
        if settings.kafka_oauth_token:
            options["sasl_oauth_token_provider"] = _TokenHook(settings.kafka_oauth_token)
    return options
