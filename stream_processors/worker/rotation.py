"""Under a backlog, partitions take turns, since only different ones are stored side by side."""

from collections.abc import Mapping

from aiokafka import AIOKafkaConsumer, TopicPartition


class Rotation:
    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer
        self._resting: set[TopicPartition] = set()

    def advance(self, filled: set[TopicPartition], positions: Mapping[TopicPartition, int]) -> None:
        """Rest the partitions that have just filled a fetch, until the others have had a turn."""
        consumer, before = self._consumer, self._resting
        behind = {p for p, at in positions.items() if at < (consumer.last_stable_offset(p) or 0)}
        waiting = behind - filled
        # Pausing would throw away what is already here of a partition.
        had_turn = filled - consumer._fetcher._records.keys()
        if not (filled and waiting):
            self._resting = set()
        elif waiting <= before:
            self._resting = had_turn
        else:
            self._resting = had_turn | before
        consumer.resume(*before - self._resting)
        consumer.pause(*self._resting)
