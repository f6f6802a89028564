import hashlib
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from made_up import blobs, fitted_on

from openset.base.cache import RESULTS_VERSION, Cache, key_of
from openset.base.errors import OpensetWarning

WRITER = """
import sys, warnings
from pathlib import Path
from openset.base.cache import Cache
warnings.simplefilter("error")
cache = Cache(Path(sys.argv[1]))
for number in range(2000):
    key = f"{sys.argv[2]}{number}".encode()
    cache.put(key, key * 50)
    cache.get(b"a0")
cache.close()
"""


def store(folder, keys, limit=None):
    with closing(Cache(folder, limit)) as cache:
        for key in keys:
            cache.put(key, key * 500)


def test_the_cache_is_bounded_and_keeps_what_is_used(tmp_path):
    limit = 500_000
    for batch in range(20):
        store(tmp_path, [b"%04d" % (50 * batch + row) for row in range(50)], limit)
        with closing(Cache(tmp_path, limit)) as cache:
            assert cache.get(b"0000") == b"0000" * 500
    with closing(Cache(tmp_path, limit)) as cache:
        assert cache.get(b"0001") is None
        assert cache.get(b"0999") == b"0999" * 500
    assert (tmp_path / "features.sqlite").stat().st_size < 1.5 * limit


def test_two_processes_write_at_once_and_lose_nothing(tmp_path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    with closing(Cache(tmp_path)) as cache:
        keys = [f"{name}{number}".encode() for name in "ab" for number in range(2000)]
        assert all(cache.get(key) == key * 50 for key in keys)


def test_a_damaged_entry_is_a_miss(tmp_path):
    store(tmp_path, [b"a", b"b"])
    with closing(sqlite3.connect(tmp_path / "features.sqlite")) as database, database:
        database.execute("UPDATE entries SET value = ? WHERE key = ?", (b"wrong", b"a"))
    with closing(Cache(tmp_path)) as cache:
        assert (cache.get(b"a"), cache.get(b"b")) == (None, b"b" * 500)


def test_a_damaged_cache_is_started_afresh(tmp_path):
    (tmp_path / "features.sqlite").write_bytes(b"junk" * 1000)
    with pytest.warns(OpensetWarning, match="started afresh"):
        store(tmp_path, [b"a"])
    store(tmp_path, [b"a"])
    with closing(Cache(tmp_path)) as cache:
        assert cache.get(b"a") == b"a" * 500


def test_keys_outlive_edits_to_the_source():
    """Only RESULTS_VERSION may change this key, or every upgrade would empty users' caches."""
    by_hand = bytes([RESULTS_VERSION]) + b"'run'" + bytes(2) + b"('|u1', (2,))"
    assert key_of("run", np.zeros(2, np.uint8)) == hashlib.sha256(by_hand).digest()


def test_results_do_not_change_under_one_version():
    """If this fails on purpose, raise RESULTS_VERSION, so that no cache serves the old results."""
    model = fitted_on(blobs(np.random.default_rng(0)), settings={"normalize": True})
    found = RESULTS_VERSION, model.calibration.threshold(0.05)
    assert found == (8, pytest.approx(3.0794, rel=1e-4))
