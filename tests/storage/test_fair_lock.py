"""The lock that writers take in turn."""

import time
from concurrent.futures import ThreadPoolExecutor

from app.storage.fair_lock import FairLock


def test_a_holder_that_asks_again_goes_behind_those_waiting():
    lock_queue, order = FairLock(), []

    def take(name):
        assert lock_queue.acquire(30)
        order.append(name)
        lock_queue.release()

    assert lock_queue.acquire(0)
    with ThreadPoolExecutor(4) as pool:
        for name in range(4):
            waiter = pool.submit(take, name)
            while len(lock_queue._line) < name + 2 and not waiter.done():
                time.sleep(0.001)
        assert order == []
        lock_queue.release()
        take("holder")
    assert order == [0, 1, 2, 3, "holder"]


def test_a_waiter_that_gives_up_leaves_the_line():
    lock_queue = FairLock()
    assert lock_queue.acquire(0)
    assert not lock_queue.acquire(0.01)
    lock_queue.release()
    assert lock_queue.acquire(0)


def test_one_holder_at_a_time_while_timeouts_race_with_releases():
    lock_queue, inside = FairLock(), []

    def work(name):
        for _ in range(200):
            if lock_queue.acquire(0.0002):
                inside.append(name)
                time.sleep(0.0001)
                seen = inside.copy()
                inside.remove(name)
                lock_queue.release()
                assert seen == [name]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert lock_queue.acquire(0)
