"""One settings model for the producer, the worker and the command line."""

import os
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, FilePath, ImportString, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from runmeter.errors import InvalidSettings

_KAFKA = "kafka://"
_POSTGRES = ("postgresql://", "postgres://")

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class Address(NamedTuple):
    host: str
    port: Annotated[int, Field(ge=1, le=65535)]


class Settings(BaseSettings):
    """Arguments win over RUNMETER_* variables, which win over files in $RUNMETER_SECRETS_DIR."""

    model_config = SettingsConfigDict(
        env_prefix="RUNMETER_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    url: SecretStr | None = Field(
        None, description="Where events go: kafka://HOST:PORT[,HOST:PORT...] or postgresql://..."
    )
    database_url: SecretStr | None = Field(None, description="The database: postgresql://...")
    topic: TopicName = Field("runmeter.events", description="The Kafka topic of events.")
    group: str = Field("runmeter", description="The workers' consumer group.")

    topics: Annotated[tuple[TopicName, ...], NoDecode] = Field(
        (), description="Several topics for the worker to read, with commas, in place of the topic."
    )
    summary_topic: TopicName | None = Field(
        None, description="Publish each finished run's summary to this topic."
    )
    session_timeout_s: float = Field(
        10, ge=6, le=300, description="How long after a worker dies another takes over."
    )
    stall_timeout_s: float = Field(
        120, ge=10, description="Exit after this long without progress, outages aside."
    )
    metrics_address: Annotated[Address | None, NoDecode] = Field(
        None, description="Serve /metrics, /livez and /readyz at [HOST:]PORT; loopback by default."
    )
    log_format: Literal["text", "json"] = Field("text", description="text or json.")
    dashboard_token: SecretStr | None = None

    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = (
        "PLAIN"
    )
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_oauth_token: ImportString[Any] | None = None
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None

    @classmethod
    def load(cls, **given: Any) -> "Settings":
        """Read the settings. An argument that is None counts as not given."""
        values = {name: value for name, value in given.items() if value is not None}
        try:
            return cls(_secrets_dir=os.environ.get("RUNMETER_SECRETS_DIR") or None, **values)
        except ValidationError as error:
            problems = (
                f"RUNMETER_{str(problem['loc'][0]).upper()}: "
                + problem["msg"].removeprefix("Value error, ")
                for problem in error.errors()
            )
            raise InvalidSettings("; ".join(problems)) from None

    @field_validator("url")
    @classmethod
    def _supported_destination(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith((_KAFKA, *_POSTGRES)):
            raise ValueError("only kafka://HOST:PORT and postgresql://... URLs are supported")
        return url

    @field_validator("database_url")
    @classmethod
    def _supported_database(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(_POSTGRES):
            raise ValueError("only PostgreSQL is supported, as a postgresql://... URL")
        return url

    @field_validator("topics", mode="before")
    @classmethod
    def _split_topics(cls, topics: object) -> object:
        return topics.replace(",", " ").split() if isinstance(topics, str) else topics

    @field_validator("metrics_address", mode="before")
    @classmethod
    def _split_address(cls, address: object) -> object:
        if not isinstance(address, str):
            return address
        host, _, port = address.strip().rpartition(":")
        if not port.isdecimal():
            raise ValueError("expected PORT or HOST:PORT")
        return host.strip("[]") or "127.0.0.1", port

    @property
    def worker_topics(self) -> list[str]:
        return sorted(set(self.topics)) or [self.topic]

    @property
    def kafka_servers(self) -> list[str]:
        """The bootstrap servers; none in direct mode or without a URL."""
        url = self.url.get_secret_value() if self.url else ""
        return url.removeprefix(_KAFKA).rstrip("/").split(",") if url.startswith(_KAFKA) else []

    @property
    def database_dsn(self) -> str | None:
        """The database to read and administer. Direct mode needs only the one URL."""
        url = self.database_url or (None if self.kafka_servers else self.url)
        return url.get_secret_value() if url else None
