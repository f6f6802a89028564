"""Actors fit the nodes, and a cluster may start with none. Ray's answers are made up here."""

from types import SimpleNamespace

import pytest

from openset.base.errors import OpensetError
from openset.executors import ray_executor
from openset.executors.executor import LocalExecutor
from openset.executors.pool import Pool, pool_on


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([{"CPU": 64}, {"CPU": 4, "GPU": 1}], Pool(1, 4, 1)),
        ([{"CPU": 96, "GPU": 2}, {"CPU": 8, "GPU": 4}], Pool(6, 2, 1)),
        ([{"CPU": 96, "GPU": 2}], Pool(2, 16, 1)),
        ([{"CPU": 2, "GPU": 8}], Pool(2, 1, 1)),
        ([{"GPU": 1}, {"CPU": 1.5}, {"CPU": 2.5}], Pool(3, 1, 0)),
    ],
)
def test_each_actor_fits_a_node(nodes, expected):
    assert pool_on(nodes, use_gpus=True) == expected
    assert pool_on(nodes, use_gpus=False).gpus == 0


@pytest.mark.parametrize("scales", [True, False])
def test_a_cluster_without_workers_is_asked_for_one(scales, monkeypatch):
    nodes = [{"Alive": True, "Resources": {}}, {"Alive": False, "Resources": {"CPU": 64}}]
    requests = []

    def wait(seconds):
        nodes.append({"Alive": scales, "Resources": {"CPU": 4}})

    def placement_group(bundles):
        requests.append(bundles)
        return SimpleNamespace(wait=wait)

    util = SimpleNamespace(
        placement_group=placement_group, remove_placement_group=lambda _: requests.append("removed")
    )
    monkeypatch.setattr(ray_executor, "ray", SimpleNamespace(nodes=lambda: nodes, util=util))
    if scales:
        assert ray_executor.RayExecutor(LocalExecutor(), "auto", None)._pool == Pool(4, 1, 0)
    else:
        with pytest.raises(OpensetError, match="no CPU to work on"):
            ray_executor.RayExecutor(LocalExecutor(), "auto", None)
    assert requests == [[{"CPU": 1}], "removed"]
