import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

from crosspin.support.cache import Cache, shared


def test_least_recently_used_goes_first():
    cache, made = Cache(budget_bytes=250), []
    for key in "abacab":
        cache.get(key, lambda key=key: made.append(key) or (np.zeros(100, np.uint8),))
    assert made == list("abcb")


def test_threads_share_one_computation():
    cache, made = Cache(100), []
    with ThreadPoolExecutor(8) as pool:
        values = list(pool.map(lambda _: cache.get("key", lambda: made.append(time.sleep(0.05)) or 7), range(8)))
    assert (values, len(made)) == ([7] * 8, 1)


def test_a_failure_is_not_kept():
    cache = Cache(100)
    with pytest.raises(ZeroDivisionError):
        cache.get("key", lambda: 1 / 0)
    assert cache.get("key", lambda: 2) == 2


def test_work_that_one_thread_gives_up_is_done_by_the_next():
    cache, started = Cache(100), threading.Event()

    def give_up():
        started.set()
        time.sleep(0.2)
        raise CancelledError

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(cache.get, "key", give_up)
        started.wait()
        assert cache.get("key", lambda: "value") == "value"
    assert isinstance(first.exception(), CancelledError)


def test_a_shared_model_is_loaded_once_by_threads_that_ask_at_once():
    load = shared(lambda device: time.sleep(0.1) or object())
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(load, ["cpu"] * 4))) == 1
