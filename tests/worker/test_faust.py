"""What the worker relies on in Faust. If one fails after an upgrade, read worker.py again."""

import faust
import pytest
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from runmeter.stream_processors.worker import faust_app
from runmeter.stream_processors.worker.lag import group_size
from tests.support import eventually, run_sync
from tests.worker.tools import stop

OVERRIDES = {
    faust_app.App: ["_crash", "on_first_start", "_new_transport"],
    faust_app._Consumer: [
        *("_new_consumer_thread", "getmany", "force_commit", "perform_seek", "verify_event_path")
    ],
    faust_app._ConsumerThread: [
        *("_create_worker_consumer", "on_partitions_revoked", "on_partitions_assigned"),
        "on_thread_stop",
    ],
}


@pytest.mark.parametrize("ours", OVERRIDES)
def test_we_override_exactly_what_we_mean_to(ours):
    (theirs,) = ours.__bases__
    methods = [name for name, value in vars(ours).items() if callable(value)]
    overridden = {name for name in methods if hasattr(theirs, name) and name[:2] != "__"}
    assert overridden - {"BootStrategy"} == set(OVERRIDES[ours])


async def test_fausts_own_accounting_would_commit_past_an_unacknowledged_record():
    consumer = faust.App("pin", web_enabled=False).consumer
    assert isinstance(consumer, driver.Consumer)
    partition = TP("topic", 0)
    consumer._committed_offset[partition] = 10
    consumer._acked[partition] = [11]
    assert consumer._new_offset(partition) == 12


def test_workers_share_the_partitions_and_take_over(events, start_worker, finished, settings, lag):
    def send():
        return {key for n in range(3) for key in events.send_runs(2, partition=n)}

    assert lag() == 0
    first, second = start_worker(), start_worker()
    eventually(lambda: run_sync(group_size(settings)) == 2)
    keys = send()
    eventually(lambda: finished() == keys)

    stop(first)
    keys |= send()

    eventually(lambda: finished() == keys)
    assert second.poll() is None
