"""How every Kafka client of ours connects."""

import asyncio
import inspect
import pkgutil
import ssl
from collections.abc import Callable
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from runmeter.errors import InvalidSettings
from runmeter.settings import Settings, variable

_HOOK_TIMEOUT_S = 10

_PROTOCOL, _MECHANISM = "kafka_security_protocol", "kafka_sasl_mechanism"
_LOGIN = ("kafka_username", "kafka_password")
_HOOK = ("kafka_oauth_hook",)
_KEY = ("kafka_key_file", "kafka_key_password")


def client_options(settings: Settings) -> dict[str, Any]:
    """The keyword arguments that aiokafka's producer, consumer and admin client share."""
    if not settings.kafka_servers:
        raise InvalidSettings("RUNMETER_URL must be set to kafka://HOST:PORT")
    protocol = settings.kafka_security_protocol
    options = {"bootstrap_servers": settings.kafka_servers, "security_protocol": protocol}
    if protocol.startswith("SASL"):
        options |= _sasl_options(settings)
    else:
        unless = f"{variable(_PROTOCOL)} is SASL_SSL or SASL_PLAINTEXT"
        _refuse_unused(settings, (*_LOGIN, *_HOOK, _MECHANISM), unless)
    if protocol.endswith("SSL"):
        return options | {"ssl_context": _tls_context(settings)}
    unless = f"{variable(_PROTOCOL)} is SSL or SASL_SSL"
    _refuse_unused(settings, ("kafka_ca_file", "kafka_cert_file", *_KEY), unless)
    return options


class OAuthHookFailed(KafkaConnectionError):  # type: ignore[misc]
    """A connection error, so that clients try again: a token service has outages too."""


class _TokenHook(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, hook: Callable[[], Any] | str) -> None:
        # Neither the value nor the error is quoted: someone may have pasted a token here.
        try:
            self._fetch = pkgutil.resolve_name(hook) if isinstance(hook, str) else hook
        except (ImportError, AttributeError, ValueError) as error:
            raise InvalidSettings(
                f"RUNMETER_KAFKA_OAUTH_HOOK must be an importable MODULE:FUNCTION "
                f"({type(error).__name__})."
            ) from None
        if not callable(self._fetch):
            raise InvalidSettings("RUNMETER_KAFKA_OAUTH_HOOK does not name a function.")

    async def token(self) -> str:
        try:
            async with asyncio.timeout(_HOOK_TIMEOUT_S):
                token = await asyncio.to_thread(self._fetch)
                if inspect.isawaitable(token):
                    token = await token
        except Exception as error:
            raise OAuthHookFailed(f"the OAuth hook raised {type(error).__name__}") from None
        if not (isinstance(token, str) and token.strip()):
            raise OAuthHookFailed("the OAuth hook must return the token, as a string")
        return token.strip()


def _sasl_options(settings: Settings) -> dict[str, Any]:
    mechanism = settings.kafka_sasl_mechanism or "PLAIN"
    if mechanism == "OAUTHBEARER":
        _refuse_unused(settings, _LOGIN, f"{variable(_MECHANISM)} is PLAIN or SCRAM")
        if not settings.kafka_oauth_hook:
            raise InvalidSettings("SASL OAUTHBEARER needs RUNMETER_KAFKA_OAUTH_HOOK.")
        hook = _TokenHook(settings.kafka_oauth_hook)
        return {"sasl_mechanism": mechanism, "sasl_oauth_token_provider": hook}
    _refuse_unused(settings, _HOOK, f"{variable(_MECHANISM)} is OAUTHBEARER")
    if not (settings.kafka_username and settings.kafka_password):
        missing = [variable(name) for name in _LOGIN if not getattr(settings, name)]
        raise InvalidSettings(f"SASL {mechanism} needs {' and '.join(missing)}.")
    return {
        "sasl_mechanism": mechanism,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": settings.kafka_password.get_secret_value(),
    }


def _tls_context(settings: Settings) -> ssl.SSLContext:
    # No path is quoted: someone may have pasted a key in its place.
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
    except ssl.SSLError:
        raise InvalidSettings("RUNMETER_KAFKA_CA_FILE holds no certificate in PEM.") from None
    except OSError as error:
        raise InvalidSettings(f"RUNMETER_KAFKA_CA_FILE cannot be read: {error.strerror}.") from None
    if not settings.kafka_cert_file:
        _refuse_unused(settings, _KEY, "RUNMETER_KAFKA_CERT_FILE is set")
        return context

    def key_password() -> str:
        """Left to itself, OpenSSL would ask on the terminal."""
        if not settings.kafka_key_password:
            raise InvalidSettings("The key is encrypted: set RUNMETER_KAFKA_KEY_PASSWORD.")
        return settings.kafka_key_password.get_secret_value()

    pair = "RUNMETER_KAFKA_CERT_FILE and RUNMETER_KAFKA_KEY_FILE"
    try:
        context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, key_password)
    except ssl.SSLError:
        locked = " that RUNMETER_KAFKA_KEY_PASSWORD opens" if settings.kafka_key_password else ""
        raise InvalidSettings(f"{pair} must be a certificate and its key in PEM{locked}.") from None
    except OSError as error:
        raise InvalidSettings(f"One of {pair} cannot be read: {error.strerror}.") from None
    return context


def _refuse_unused(settings: Settings, names: tuple[str, ...], unless: str) -> None:
    """Whoever set one of these believes that the connection is secured by it."""
    if unused := [variable(name) for name in names if getattr(settings, name)]:
        raise InvalidSettings(f"{' and '.join(unused)} would go unused, unless {unless}.")
