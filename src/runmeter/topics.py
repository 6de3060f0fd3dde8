"""Creating the topic of events."""

from contextlib import AsyncExitStack

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from runmeter.errors import Unavailable
from runmeter.kafka import client_options
from runmeter.settings import Settings


async def create_topic(settings: Settings, *, partitions: int) -> bool:
    """Create the topic, as durable as the cluster's size allows. False if it was there."""
    async with AsyncExitStack() as stack:
        admin = AIOKafkaAdminClient(**client_options(settings), request_timeout_ms=15_000)
        stack.push_async_callback(admin.close)
        try:
            await admin.start()
            replicas = min(len((await admin.describe_cluster())["brokers"]), 3)
            configs = {"min.insync.replicas": str(max(replicas - 1, 1))}
            topic = NewTopic(settings.topic, partitions, replicas, topic_configs=configs)
            # A refusal comes back as a value.
            _, code, *detail = (await admin.create_topics([topic])).topic_errors[0]
            if code:
                raise for_code(code)(*detail)
        except TopicAlreadyExistsError:
            return False
        except KafkaError as error:
            raise Unavailable(f"Could not create the topic {settings.topic}: {error}") from None
    return True
