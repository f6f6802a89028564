"""Finished runs, kept in the cache so that a long table goes on where it stopped."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from openset.base.identity import key_of
from openset.base.streams import batched, threaded_map, usable_cores
from openset.benchmark.results import Run
from openset.benchmark.splits import content_of
from openset.data.folders import find_classes
from openset.data.found import Found
from openset.encoding.cache import Cache
from openset.methods.frozen import backbone_of
from openset.methods.plan import Plan


class Ledger:
    """A run is known by its plan and by the content of every file that it reads."""

    def __init__(self, folder: Path, device: str) -> None:
        self._cache, self._device = Cache(folder, name="runs"), device
        self._contents: dict[object, object] = {}

    def keys(self, plans: Sequence[Plan], train: Found, test: Found) -> list[bytes]:
        data = key_of(self._device, self._content(train), self._content(test))
        return [key_of(data, *self._identity(plan)) for plan in plans]

    def get(self, key: bytes) -> Run | None:
        content = self._cache.get(key)
        return Run(**json.loads(content)) if content else None

    def put(self, key: bytes, run: Run) -> None:
        self._cache.put(key, json.dumps(asdict(run)).encode())
        self._cache.flush()

    def close(self) -> None:
        self._cache.close()

    def _identity(self, plan: Plan) -> list[object]:
        recipe, settings = replace(plan.recipe, settings={}), plan.settings
        parts: list[object] = [recipe, settings, plan.scorer_name, plan.scorer_settings]
        if folder := getattr(settings, "reference_folder", None):
            content = self._once(
                (folder,), lambda: self._content(find_classes(folder, pooled=True, kind="images"))
            )
            parts.append(content)
        if recipe.backbone:
            which = recipe.backbone, recipe.size, settings.architecture
            parts.append(self._once(which, lambda: backbone_of(recipe, settings).fingerprint))
        return parts

    def _content(self, found: Found) -> bytes:
        new = [path for path in found.paths if path not in self._contents]
        digests = threaded_map(
            lambda some: [*map(content_of, some)], batched(new, 64), usable_cores()
        )
        self._contents.update(zip(new, (each for some in digests for each in some), strict=True))
        return key_of([self._contents[path] for path in found.paths], found.labels)

    def _once(self, name: object, compute: Callable[[], object]) -> object:
        if name not in self._contents:
            self._contents[name] = compute()
        return self._contents[name]
