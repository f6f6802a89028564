"""Resizing, encoder, scorer and threshold as one ONNX graph, which takes each sample in turn."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from openset import __version__
from openset.base.atomic import replacing
from openset.base.errors import OpensetError
from openset.base.graph_builder import GraphBuilder
from openset.conformal.graph import p_value_in_onnx
from openset.model.file import id_of
from openset.model.model import Model
from openset.samples.outputs import EMBEDDING
from openset.scorers.registry import SCORERS, STORED_SCORERS
from openset.workflows.export.checking import MAP, OUTPUTS, check, probes

_MOST_BYTES = 2**31 - 2**26  # a protocol buffer holds 2 GiB


def export(model: Model, path: Path, false_alarm: float, *, maps: bool = False) -> int:
    """Write the graph once it has answered as ``predict`` does, and count the trial samples."""
    model.check_storable()
    if maps:
        model.check_has_maps()
    graph = _whole_graph(model, false_alarm, maps)
    trials = probes(model)
    check(graph, model, false_alarm, trials)
    with replacing(path) as file:
        file.write(graph)
    return len(trials)


def _whole_graph(model: Model, false_alarm: float, maps: bool) -> bytes:
    g, ports = GraphBuilder(), {name: (kind, ["batch"]) for name, kind in OUTPUTS.items()}
    ports |= {MAP: (np.float32, ["batch", "rows", "columns"])} if maps else {}
    kinds = [kind for kind, _ in ports.values()]
    port = model.modality.port(model.width)
    results = g.each(port.name, port.kind, kinds, partial(_verdict, model, false_alarm, maps))
    for result, output in zip(results, ports, strict=True):
        g.call(result, output)
    whole = g.model({port.name: (port.kind, ["batch", *port.shape])}, ports)
    whole.producer_name, whole.producer_version = "openset", __version__
    notes = {"classes": json.dumps(model.classes), "false_alarm": str(false_alarm)}
    notes["model_id"] = id_of(model) or ""
    if model.schema:
        notes["columns"] = json.dumps(model.schema.used)
        notes["categories"] = json.dumps(model.schema.categories)
    if maps:
        thresholds = [model.map_threshold(false_alarm, name) for name in model.classes]
        pooled = model.calibration.threshold(false_alarm or model.calibration.lowest_rate)
        notes |= {"threshold": str(pooled), "class_thresholds": json.dumps(thresholds)}
    onnx.helper.set_model_props(whole, notes)
    content: bytes = whole.SerializeToString()
    return content


def _verdict(
    model: Model, false_alarm: float, maps: bool, g: GraphBuilder, sample: str
) -> list[str]:
    outputs = model.encoder.to_onnx(g, sample)
    features = g.cast(outputs[EMBEDDING], np.float64)
    if not STORED_SCORERS[model.config.chosen_scorer].exports():
        others = ", ".join(
            name for name, each in SCORERS.items() if each.exports() and each.needs == (EMBEDDING,)
        )
        raise OpensetError(
            f"the scorer {model.config.chosen_scorer} cannot be exported; "
            f"fit with --scorer {others}"
        )
    if model.config.normalizes(model.modality):
        features = g.unit_length(features)
        if model.normalized(model.examples.embeddings[:1]).dtype == np.float32:
            features = g.cast(g.cast(features, np.float32), np.float64)
    novelty, label, anomaly_map, _ = model.scorer.outputs_to_onnx(
        g, {**outputs, EMBEDDING: features}
    )
    novelty = model.modality.novelty_in_onnx(g, sample, novelty)
    thresholds = model.calibration.thresholds(false_alarm, len(model.classes))
    p_value = p_value_in_onnx(g, model.calibration, len(model.classes), novelty, label)
    if sum(len(tensor.raw_data) for tensor in g.constants) > _MOST_BYTES:
        raise OpensetError("the export would pass ONNX's limit of 2 GiB; use a smaller backbone")
    return [
        g.Where(g.Greater(novelty, g.Gather(thresholds, label)), -1, label),
        g.cast(novelty, np.float32),
        g.cast(p_value, np.float32),
        *([g.cast(anomaly_map, np.float32)] if maps and anomaly_map else []),
    ]
