"""Finished runs, kept in the cache so that a long table goes on where it stopped."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from openset.base.cache import Cache, key_of
from openset.base.streams import batched, threaded_map, usable_cores
from openset.methods.doc.settings import NO_REFERENCE
from openset.methods.registry import METHODS
from openset.modalities.image.modality import Images
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.samples.table import Samples, first_alike
from openset.workflows.benchmark.results import Run
from openset.workflows.benchmark.splits import content_of


class Ledger:
    """A run is known by its config and by the content of every file that it reads."""

    def __init__(self, folder: Path, device: str) -> None:
        self._cache, self._device = Cache(folder, name="runs"), device
        self._contents: dict[object, object] = {}

    def keys(self, configs: Sequence[Config], train: Samples, test: Samples) -> list[bytes]:
        data = key_of(self._device, self._content(train), self._content(test))
        return [key_of(data, *self._identity(config)) for config in configs]

    def get(self, key: bytes) -> Run | None:
        content = self._cache.get(key)
        return Run(**json.loads(content)) if content else None

    def put(self, key: bytes, run: Run) -> None:
        self._cache.put(key, json.dumps(asdict(run)).encode())
        self._cache.flush()

    def close(self) -> None:
        self._cache.close()

    def _identity(self, config: Config) -> list[object]:
        parts: list[object] = [replace(config, settings={})]
        for name, selector in (("reference", FileSelector(Images)), ("unlabelled", FileSelector())):
            if (folder := config.resolved.get(name)) not in (None, NO_REFERENCE):
                parts.append(self._once((folder,), partial(self._folder, str(folder), selector)))
        if config.backbone:
            which = config.backbone, config.resolved["architecture"]
            load = METHODS[config.method].backbone
            parts.append(self._once((which, config.size), lambda: load(config).fingerprint))
        return parts

    def _folder(self, folder: str, selector: FileSelector) -> bytes:
        return self._content(find_classes(folder, selector, pooled=True, keep_faulty=True))

    def _content(self, samples: Samples) -> bytes:
        new = [path for path in samples.sources if path not in self._contents]
        digests = threaded_map(
            lambda some: [*map(content_of, some)], batched(new, 64), usable_cores()
        )
        self._contents.update(zip(new, (each for some in digests for each in some), strict=True))
        contents = [self._contents[path] for path in samples.sources]
        return key_of(contents, samples.label_names, first_alike(samples.group_keys))

    def _once(self, name: object, compute: Callable[[], object]) -> object:
        if name not in self._contents:
            self._contents[name] = compute()
        return self._contents[name]
