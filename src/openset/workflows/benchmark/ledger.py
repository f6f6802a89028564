"""Keeping finished runs in the cache, so that a long benchmark can go on where it stopped."""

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
from openset.samples.table import Samples, first_row_with_same_key
from openset.workflows.benchmark.results import Run
from openset.workflows.benchmark.splits import content_of

# The number of files that a thread digests in one go.
_FILES_AT_ONCE = 64


class Ledger:
    """The cache of finished runs. A run is known by its config and the content of all its files.

    Parameters
    ----------
    folder : Path
        The folder of the cache.
    device : str
        The device that the runs are made on. It is part of each key, since results may differ by
        it.
    """

    def __init__(self, folder: Path, device: str) -> None:
        self._cache = Cache(folder, name="runs")
        self._device = device
        # The digests of the files, folders and backbones that have been read so far.
        self._digests: dict[object, object] = {}

    def keys(self, configs: Sequence[Config], train: Samples, test: Samples) -> list[bytes]:
        """Make the key of each config's run on one task.

        Parameters
        ----------
        configs : sequence of Config
            The resolved configs.
        train : Samples
            The task's training samples, whose files are digested.
        test : Samples
            The task's test samples, likewise.

        Returns
        -------
        list of bytes
            One key for each config, in order.
        """
        data = key_of(self._device, self._digest_samples(train), self._digest_samples(test))
        return [key_of(data, *self._identity(config)) for config in configs]

    def get(self, key: bytes) -> Run | None:
        """Look up a finished run.

        Parameters
        ----------
        key : bytes
            A key from ``keys``.

        Returns
        -------
        Run or None
            The run, or None if the cache does not hold it.
        """
        content = self._cache.get(key)
        return Run(**json.loads(content)) if content else None

    def put(self, key: bytes, run: Run) -> None:
        """Store a finished run, and write it to disk at once.

        Parameters
        ----------
        key : bytes
            A key from ``keys``.
        run : Run
            The figures to store under it.
        """
        self._cache.put(key, json.dumps(asdict(run)).encode())
        self._cache.flush()

    def close(self) -> None:
        """Close the cache's file."""
        self._cache.close()

    def _identity(self, config: Config) -> list[object]:
        """List what a run depends on besides its task: the config, other folders, and weights."""
        # ``resolved`` holds every setting in use, so it does not matter which were given.
        parts: list[object] = [replace(config, settings={})]
        for name, selector in (("reference", FileSelector(Images)), ("unlabelled", FileSelector())):
            folder = config.resolved.get(name)
            if folder not in (None, NO_REFERENCE):
                parts.append(
                    self._compute_once(
                        (folder,), partial(self._digest_folder, str(folder), selector)
                    )
                )
        if config.backbone:
            network = config.backbone, config.resolved["architecture"]
            load = METHODS[config.method].backbone
            parts.append(
                self._compute_once((network, config.size), lambda: load(config).fingerprint)
            )
        return parts

    def _digest_folder(self, folder: str, selector: FileSelector) -> bytes:
        return self._digest_samples(find_classes(folder, selector, pooled=True, keep_faulty=True))

    def _digest_samples(self, samples: Samples) -> bytes:
        """Digest the samples' content, labels and groups. Each file is read only the first time."""
        new = [path for path in samples.sources if path not in self._digests]
        batches = threaded_map(
            lambda paths: [content_of(path) for path in paths],
            batched(new, _FILES_AT_ONCE),
            usable_cores(),
        )
        digests = (digest for batch in batches for digest in batch)
        self._digests.update(zip(new, digests, strict=True))
        contents = [self._digests[path] for path in samples.sources]
        return key_of(contents, samples.label_names, first_row_with_same_key(samples.group_keys))

    def _compute_once(self, name: object, compute: Callable[[], object]) -> object:
        """Return the digest that is remembered under a name, and compute it if there is none."""
        if name not in self._digests:
            self._digests[name] = compute()
        return self._digests[name]
