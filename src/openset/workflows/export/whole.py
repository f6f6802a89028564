"""Writing a model's resizing, encoder, scorer and threshold as one ONNX graph.

The graph takes a batch, and works on one of its samples at a time.
"""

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
from openset.model.file.writing import id_of
from openset.model.model import Model
from openset.samples.outputs import EMBEDDING
from openset.scorers.registry import SCORERS, STORED_SCORERS
from openset.workflows.export.checking import MAP_OUTPUT, OUTPUTS, check_export, make_trial_samples

# The most bytes of weights. An ONNX file holds 2 GiB, and some room is left for the graph itself.
_MOST_BYTES = 2**31 - 2**26


def export(model: Model, path: Path, false_alarm: float, *, maps: bool = False) -> int:
    """Save a model as one ONNX file, after checking that the file answers as ``predict`` does.

    Parameters
    ----------
    model : Model
        A model of pictures or of a table.
    path : Path
        The file to write.
    false_alarm : float
        The false-alarm rate whose thresholds are built into the file.
    maps : bool, default=False
        Whether the file also gives each picture's anomaly map, which only a patch model can.

    Returns
    -------
    int
        The number of trial samples on which the file was checked.

    Raises
    ------
    OpensetError
        If the model's kind of input, encoder or scorer cannot be exported, the file would be too
        large, or it fails the check. Nothing is then written.
    """
    model.check_storable()
    if maps:
        model.check_has_maps()
    graph = _whole_graph(model, false_alarm, maps)
    trial_samples = make_trial_samples(model)
    check_export(graph, model, false_alarm, trial_samples)
    with replacing(path) as file:
        file.write(graph)
    return len(trial_samples)


def _whole_graph(model: Model, false_alarm: float, maps: bool) -> bytes:
    """Build and serialise the graph, which repeats ``_write_verdict``'s part for each sample."""
    g = GraphBuilder()
    outputs = {name: (kind, ["batch"]) for name, kind in OUTPUTS.items()}
    if maps:
        outputs[MAP_OUTPUT] = (np.float32, ["batch", "rows", "columns"])
    output_types = [kind for kind, _ in outputs.values()]
    port = model.modality.port(model.width)
    write_one_sample = partial(_write_verdict, model, false_alarm, maps)
    results = g.map_samples(port.name, port.kind, output_types, write_one_sample)
    for result, name in zip(results, outputs, strict=True):
        g.add_alias(result, name)
    whole = g.model({port.name: (port.kind, ["batch", *port.shape])}, outputs)
    whole.producer_name = "openset"
    whole.producer_version = __version__
    onnx.helper.set_model_props(whole, _metadata(model, false_alarm, maps))
    content: bytes = whole.SerializeToString()
    return content


def _metadata(model: Model, false_alarm: float, maps: bool) -> dict[str, str]:
    """Collect what a program needs to prepare the export's input, and to read its outputs."""
    metadata = {
        "classes": json.dumps(model.classes),
        "false_alarm": str(false_alarm),
        "model_id": id_of(model) or "",
    }
    if model.schema:
        metadata["columns"] = json.dumps(model.schema.used)
        metadata["categories"] = json.dumps(model.schema.categories)
    if maps:
        thresholds = [model.map_threshold(false_alarm, name) for name in model.classes]
        # As in ``map_threshold``, the lowest rate stands in for 0, whose threshold is infinite.
        pooled = model.calibration.threshold(false_alarm or model.calibration.lowest_rate)
        metadata["threshold"] = str(pooled)
        metadata["class_thresholds"] = json.dumps(thresholds)
    return metadata


def _write_verdict(
    model: Model, false_alarm: float, maps: bool, g: GraphBuilder, sample: str
) -> list[str]:
    """Write the nodes that judge one sample, and return the names of their results in order."""
    outputs = model.encoder.to_onnx(g, sample)
    features = g.cast(outputs[EMBEDDING], np.float64)
    if not STORED_SCORERS[model.config.chosen_scorer].exports():
        exportable = ", ".join(
            name
            for name, scorer in SCORERS.items()
            if scorer.exports() and scorer.needs == (EMBEDDING,)
        )
        raise OpensetError(
            f"the scorer {model.config.chosen_scorer} cannot be exported; "
            f"fit again with --scorer and one of {exportable}"
        )
    if model.config.normalizes(model.modality):
        features = g.unit_length(features)
        # Round to single precision wherever ``predict`` does, so that both get the same scores.
        if model.normalized(model.examples.embeddings[:1]).dtype == np.float32:
            features = g.cast(g.cast(features, np.float32), np.float64)
    scores = model.scorer.outputs_to_onnx(g, {**outputs, EMBEDDING: features})
    label = scores.label
    novelty = model.modality.novelty_in_onnx(g, sample, scores.novelty)
    thresholds = model.calibration.thresholds(false_alarm, len(model.classes))
    p_value = p_value_in_onnx(g, model.calibration, len(model.classes), novelty, label)
    if sum(len(tensor.raw_data) for tensor in g.constants) > _MOST_BYTES:
        raise OpensetError("the export would pass ONNX's limit of 2 GiB; use a smaller backbone")
    results = [
        g.Where(g.Greater(novelty, g.Gather(thresholds, label)), -1, label),  # -1 is unknown
        g.cast(novelty, np.float32),
        g.cast(p_value, np.float32),
    ]
    if maps and scores.anomaly_map:
        results.append(g.cast(scores.anomaly_map, np.float32))
    return results
