"""From what the user gave as a classifier to an encoder and a recipe that guard it."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from openset.base import progress
from openset.base.errors import OpensetError, cause_of, listed
from openset.encoders.classifier.classifier import Classifier, ClassifierSpec, GraphClassifier
from openset.encoders.classifier.encoder import GuardEncoder
from openset.encoders.classifier.preprocessing import Preprocessing
from openset.encoders.classifier.scikit import ScikitClassifier
from openset.encoders.encoder import Encoder
from openset.methods.guard import GuardSettings
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.samples.splits import subsample
from openset.samples.table import Label, Samples, name_key
from openset.samples.tabular.rows import without_bad_rows
from openset.samples.tabular.schema import Schema, column_key
from openset.scorers.combined.guard import Guarding
from openset.scorers.recipe import Recipe
from openset.workflows.guarding.checking import check_accuracy

_MOST_TRIED = 200  # samples, or two of each class if that is more


def guard_encoder(given: Any, known: Samples, inner: Encoder, config: Config) -> GuardEncoder:
    """Add a classifier to an encoder, and check its accuracy on some of the known samples.

    ``given`` is the path of an ONNX file, a ``torch.nn.Module`` or a scikit-learn classifier.
    """
    settings = GuardSettings.of(config.resolved)
    known = without_bad_rows(known) if known.outputs else known
    spec = _spec_of(given, known, inner.modality, config, settings)
    most = max(_MOST_TRIED, 2 * len(known.classes))
    trials = known[subsample(known.labels, np.random.default_rng(config.seed), most)]
    with progress.task(f"Preparing {spec.name}"):
        classifier = _classifier_of(given, spec, trials)
        check_accuracy(classifier, trials, inner.modality, settings.least_accuracy)
    return GuardEncoder(inner, classifier)


def guarded(recipe: Recipe, encoder: Encoder, known: Samples) -> Recipe:
    """Have a recipe answer with the encoder's classifier, if it has one."""
    if not isinstance(encoder, GuardEncoder):
        return recipe
    spec = encoder.classifier.spec
    if set(known.classes) != set(spec.classes):
        raise OpensetError(
            f"this model answers as {spec.name} does, so it needs samples of just the classes "
            f"{listed(spec.classes)}; for other classes, fit again without the classifier"
        )
    return Guarding(
        kind=recipe.kind,
        settings=recipe.settings,
        unknown=recipe.unknown,
        plain=recipe,
        order=np.array([spec.classes.index(name) for name in known.classes]),
    )


def _spec_of(
    given: Any, known: Samples, modality: Modality, config: Config, settings: GuardSettings
) -> ClassifierSpec:
    name = Path(config.classifier or "").name
    classes = _classes_in_order(given, known, settings, name)
    if modality.pixels and not hasattr(given, "classes_"):
        stated = Preprocessing.stated(config.preprocess or {})
        return ClassifierSpec(
            name=name, classes=classes, preprocessing=stated, held_out=settings.held_out
        )
    if not modality.ready:
        raise OpensetError(
            f"{name} cannot be given {modality.name}; give the rows of numbers that it takes"
        )
    if config.preprocess:
        raise OpensetError("--preprocess is for pictures, and rows are given as they are; drop it")
    columns = _columns_for(given, known.schema or Schema(width=known.embeddings.shape[1]), name)
    return ClassifierSpec(name=name, classes=classes, columns=columns, held_out=settings.held_out)


def _classes_in_order(
    given: Any, known: Samples, settings: GuardSettings, name: str
) -> list[Label]:
    """List the samples' classes in the order of the classifier's outputs."""
    own = np.asarray(getattr(given, "classes_", ())).tolist()
    if own and settings.outputs:
        raise OpensetError(f"{name} knows the order of its classes; leave out the setting outputs")
    outputs = [*map(name_key, own or settings.outputs or known.classes)]
    by_key = {name_key(each): each for each in known.classes}
    if len(by_key) < 2 or sorted(outputs) != sorted(by_key):
        stated = f" ({listed(outputs)})" * bool(own or settings.outputs)
        raise OpensetError(
            f"the samples have the classes {listed(known.classes)}; give labelled samples of each "
            f"class of {name}{stated}, and of no other"
        )
    return [by_key[key] for key in outputs]


def _columns_for(given: Any, schema: Schema, name: str) -> tuple[int, ...]:
    """Find the place of each column that the classifier takes, among those that are used."""
    used = schema.used
    # A classifier that knows its columns' names gets them by name, if the table has any.
    wanted = [*getattr(given, "feature_names_in_", used)] if schema.names else used
    places = {column_key(column): place for place, column in enumerate(used)}
    if lacking := [column for column in wanted if column_key(column) not in places]:
        raise OpensetError(
            f"{name} takes the columns {listed(lacking)}, which are missing or left out; "
            "name them in keep_columns"
        )
    columns = tuple(places[column_key(column)] for column in wanted)
    if texts := [used[place] for place in columns if used[place] in schema.categories]:
        raise OpensetError(
            f"only numbers can be handed to {name}, and {listed(texts)} holds text; guard the "
            "last step of its pipeline, on the numbers that the earlier steps give"
        )
    return columns


def _classifier_of(given: Any, spec: ClassifierSpec, trials: Samples) -> Classifier:
    has_scores = hasattr(given, "predict_proba") or hasattr(given, "decision_function")
    if hasattr(given, "classes_") and has_scores:
        return ScikitClassifier(given, spec, trials.embeddings[:, spec.columns])
    import onnx

    from openset.encoders.classifier.graphs import classifier_network

    torch = sys.modules.get("torch")
    if isinstance(given, str | os.PathLike):
        try:
            graph = onnx.load(given, "protobuf")
        except Exception as error:  # a damaged file can fail in several libraries
            raise OpensetError(
                f"cannot read {given} as ONNX: {cause_of(error)}; export the classifier to ONNX"
            ) from error
    elif torch and isinstance(given, torch.nn.Module):
        from openset.encoders.export import traced_classifier

        graph = traced_classifier(given, spec)
    else:
        raise OpensetError(
            f"the classifier is a {type(given).__name__}; give an ONNX file, a torch.nn.Module, or "
            "a fitted scikit-learn classifier that has predict_proba or decision_function"
        )
    return GraphClassifier(classifier_network(graph, spec))
