import os
from concurrent.futures import ThreadPoolExecutor

from light.workers.scheduling import batch_scheduling


def test_only_threads_started_inside_keep_the_batch_policy():
    with ThreadPoolExecutor(1) as inside:
        with batch_scheduling():
            inside.submit(int).result()
        assert inside.submit(os.sched_getscheduler, 0).result() == os.SCHED_BATCH
    assert os.sched_getscheduler(0) == os.SCHED_OTHER
