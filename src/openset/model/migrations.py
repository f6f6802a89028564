"""Upgrading the manifest and the arrays of an older model file, one format version at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from openset.base.arrays import Array
from openset.samples.tabular.frame import numbered_name

Manifest = dict[str, Any]


def _from_1(manifest: Manifest, arrays: dict[str, Array], members: Mapping[str, bytes]) -> None:
    """Upgrade format 1 to 2, which added a config and the examples' roles, counts and group keys.

    Format 1 did not say which settings the user gave, so all of them count as resolved defaults.
    """
    old = manifest.pop("model")
    network = manifest["network"]
    preprocessing = manifest["preprocessing"] = manifest["preprocessing"] or {}
    # Version 1 did not name the modality, but the keys of its preprocessing give it away.
    if "size" in preprocessing:
        manifest["modality"] = "images"
    elif "functions" in preprocessing:
        manifest["modality"] = "graphs"
    else:
        manifest["modality"] = "ready features"
    manifest["config"] = {
        **{name: old[name] for name in ("method", "preset", "seed", "false_alarm")},
        "scorer": old["scorer"] if old.get("scorer_was_named") else None,
        "backbone": network["name"] if network else None,
        "size": preprocessing.get("size"),
        "clusters": len(old["clusters"]) if old["clusters"] else None,
        "thumbnails": "thumbnails.safetensors" in members or "size" not in preprocessing,
        "chosen_scorer": old["scorer"],
        "resolved": old["settings"],
    }
    manifest["origins"] = old["clusters"]
    manifest |= {
        name: old[name] for name in ("classes", "calibration", "estimator", "feature_names")
    }
    held_out = arrays.pop("examples.held_out")
    arrays["examples.embeddings"] = arrays.pop("examples.features")
    arrays["examples.roles"] = held_out.astype(np.int8)
    # The examples count as confirmed, so that a later ``add`` sets none of them aside.
    arrays["examples.vouched"] = np.ones(len(held_out), np.int8)
    arrays["examples.counts"] = np.ones(len(held_out), np.int64)
    arrays["examples.group_keys"] = np.zeros(len(held_out), np.int64)


def _from_2(manifest: Manifest, arrays: dict[str, Array], members: Mapping[str, bytes]) -> None:
    """Upgrade format 2 to 3, which added interpolated ranks, the outlook and named columns.

    The model keeps whole ranks, so that it answers as it did until it is fitted again. Its
    outlook is empty. The scorer ``memory`` can no longer be fitted: it goes on scoring, and the
    next fit chooses another.
    """
    manifest["calibration"] = {
        "kind": manifest["calibration"],
        "removal_risk": 0,
        "least_rank": 1,
        "interpolated": False,
    }
    arrays |= {f"outlook.rehearsal.{name}": np.zeros(0) for name in ("known", "hidden")}
    arrays["outlook.answers"] = np.zeros((0, 2), np.int64)
    arrays["outlook.own_backdrops"] = np.zeros(0, np.int64)
    _columns_from_2(manifest, arrays)
    if manifest["config"]["chosen_scorer"] == "defects":
        _defect_weights_from_2(arrays)
    config = manifest["config"]
    if config["scorer"] == "memory":
        config["scorer"] = None
        if config["method"] != "patch":
            config.get("settings", {}).pop("memory", None)


def _columns_from_2(manifest: Manifest, arrays: Mapping[str, Array]) -> None:
    """Name a table's columns and give each its own scale. In format 2, all were numbers."""
    names = manifest.pop("feature_names")
    manifest["columns"] = {"width": len(names), "names": names} if names else None
    if manifest["modality"] != "ready features":
        return
    names = names or map(numbered_name, range(arrays["examples.embeddings"].shape[1]))
    manifest["preprocessing"]["columns"] = [
        {"name": name, "low": low, "high": high, "spread": spread, "usual": (low + high) / 2}
        for name, (low, high, spread) in zip(
            names, manifest["preprocessing"].get("columns", ()), strict=False
        )
    ]


def _defect_weights_from_2(arrays: dict[str, Array]) -> None:
    """Rewrite the old formula of the ``defects`` scorer as the new weights, with equal results.

    The old novelty was place / median + a (whole / median - 1) + b max(0, amount - 2.5). That is
    the larger of two sums, one without the amount and one with it. No faults had been taught.
    """
    place, whole = arrays.pop("scorer.medians")
    whole_weight, amount_weight = arrays.pop("scorer.weights")
    gains = [[1 / place, whole_weight / whole, weight, 0] for weight in (0, amount_weight)]
    arrays["scorer.weights.usual"] = np.array([place, whole, 0, 0])
    arrays["scorer.weights.gains"] = np.array(gains)
    arrays["scorer.weights.offsets"] = np.array([1, 1 - 2.5 * amount_weight])
    width = len(arrays["scorer.bank.whitening"])
    arrays["scorer.taught.points.levels"] = np.zeros((0, width), np.int8)
    arrays["scorer.taught.points.steps"] = np.zeros(0, np.float32)
    arrays["scorer.taught.weights"] = np.zeros(0, np.float32)


# The first function upgrades format 1 to 2, the next 2 to 3, and so on. Each changes the manifest
# and the arrays in place.
MIGRATIONS = [_from_1, _from_2]
