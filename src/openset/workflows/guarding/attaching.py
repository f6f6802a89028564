"""Adding a user's classifier to a fit: to its encoder, and to the recipe of its scorer."""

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
from openset.samples.features.rows import without_bad_rows
from openset.samples.splits import subsample
from openset.samples.table import Label, Samples, name_key
from openset.samples.tabular.schema import Schema, column_key
from openset.scorers.combined.guard import Guarding
from openset.scorers.recipe import Recipe
from openset.workflows.guarding.checking import check_accuracy

# The classifier's accuracy is checked on this many samples, or on two a class if that is more.
_MOST_TRIED = 200


def attach_classifier(
    user_classifier: Any, known: Samples, encoder: Encoder, config: Config
) -> GuardEncoder:
    """Add a user's classifier to an encoder, after checking its accuracy on some known samples.

    Parameters
    ----------
    user_classifier : path, torch.nn.Module or scikit-learn classifier
        The trained classifier. A path names an ONNX file.
    known : Samples
        Labelled samples of each of the classifier's classes, and of no other class.
    encoder : Encoder
        The encoder whose embeddings are used to decide what is unknown.
    config : Config
        The resolved choices, with the classifier's name, its preprocessing and the guard's
        settings.

    Returns
    -------
    GuardEncoder
        An encoder that gives the classifier's logits beside the embedding.

    Raises
    ------
    OpensetError
        If the classifier cannot be read, does not suit the samples' kind, classes or columns, or is
        so inaccurate that it seems to be used wrongly.
    """
    settings = GuardSettings.of(config.resolved)
    # Only the rows of a table have outputs before they are encoded.
    known = without_bad_rows(known) if known.outputs else known
    spec = _describe_classifier(user_classifier, known, encoder.modality, config, settings)
    most = max(_MOST_TRIED, 2 * len(known.classes))
    trial_samples = known[subsample(known.labels, np.random.default_rng(config.seed), most)]
    with progress.task(f"Preparing {spec.name}"):
        classifier = _wrap_classifier(user_classifier, spec, trial_samples)
        check_accuracy(classifier, trial_samples, encoder.modality, settings.least_accuracy)
    return GuardEncoder(encoder, classifier)


def guard_recipe(recipe: Recipe, encoder: Encoder, known: Samples) -> Recipe:
    """Make a scorer's recipe name the classes as the encoder's classifier does, if it has one.

    Parameters
    ----------
    recipe : Recipe
        How the scorer would be fitted without a classifier.
    encoder : Encoder
        The finished encoder. Only a ``GuardEncoder`` has a classifier.
    known : Samples
        The samples that the scorer will be fitted on.

    Returns
    -------
    Recipe
        A recipe that wraps the given one, or the given one itself if there is no classifier.

    Raises
    ------
    OpensetError
        If the samples' classes are not exactly those of the classifier.
    """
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


def _describe_classifier(
    user_classifier: Any,
    known: Samples,
    modality: Modality,
    config: Config,
    settings: GuardSettings,
) -> ClassifierSpec:
    """Work out the classifier's classes, and the preprocessing or the columns that it takes."""
    name = Path(config.classifier or "").name
    classes = _classes_in_order(user_classifier, known, settings, name)
    # Only scikit-learn's classifiers have ``classes_``, and they take rows of numbers.
    if modality.pixels and not hasattr(user_classifier, "classes_"):
        stated = Preprocessing.from_user_values(config.preprocess or {})
        return ClassifierSpec(
            name=name, classes=classes, preprocessing=stated, held_out=settings.held_out
        )
    if not modality.ready:  # the samples are not rows of numbers
        raise OpensetError(
            f"{name} cannot be given {modality.name}; give the rows of numbers that it takes"
        )
    if config.preprocess:
        raise OpensetError("--preprocess is for pictures, and rows are given as they are; drop it")
    columns = _columns_for(
        user_classifier, known.schema or Schema(width=known.embeddings.shape[1]), name
    )
    return ClassifierSpec(name=name, classes=classes, columns=columns, held_out=settings.held_out)


def _classes_in_order(
    user_classifier: Any, known: Samples, settings: GuardSettings, name: str
) -> list[Label]:
    """List the samples' classes in the order of the classifier's outputs."""
    fitted_order = np.asarray(getattr(user_classifier, "classes_", ())).tolist()
    if fitted_order and settings.outputs:
        raise OpensetError(f"{name} knows the order of its classes; leave out the setting outputs")
    stated_order = fitted_order or settings.outputs
    outputs = [name_key(label) for label in stated_order or known.classes]
    by_key = {name_key(label): label for label in known.classes}
    if len(by_key) < 2 or sorted(outputs) != sorted(by_key):
        stated = f" ({listed(outputs)})" if stated_order else ""
        raise OpensetError(
            f"the samples have the classes {listed(known.classes)}; give labelled samples of each "
            f"class of {name}{stated}, and of no other"
        )
    return [by_key[key] for key in outputs]


def _columns_for(user_classifier: Any, schema: Schema, name: str) -> tuple[int, ...]:
    """Find the place of each column that the classifier takes, among those that are used."""
    used = schema.used
    # A classifier that knows its columns' names gets them by name, if the table has any.
    wanted = [*getattr(user_classifier, "feature_names_in_", used)] if schema.names else used
    places = {column_key(column): place for place, column in enumerate(used)}
    if lacking := [column for column in wanted if column_key(column) not in places]:
        raise OpensetError(
            f"{name} takes the columns {listed(lacking)}, which are missing or left out; "
            "name them in keep_columns"
        )
    columns = tuple(places[column_key(column)] for column in wanted)
    if text_columns := [used[place] for place in columns if used[place] in schema.categories]:
        raise OpensetError(
            f"only numbers can be handed to {name}, and {listed(text_columns)} holds text; guard "
            "the last step of its pipeline, on the numbers that the earlier steps give"
        )
    return columns


def _wrap_classifier(
    user_classifier: Any, spec: ClassifierSpec, trial_samples: Samples
) -> Classifier:
    """Put the user's object or file behind the ``Classifier`` interface."""
    has_scores = hasattr(user_classifier, "predict_proba") or hasattr(
        user_classifier, "decision_function"
    )
    if hasattr(user_classifier, "classes_") and has_scores:
        return ScikitClassifier(user_classifier, spec, trial_samples.embeddings[:, spec.columns])
    import onnx

    from openset.encoders.classifier.graphs import classifier_network

    # PyTorch need not be imported here: whoever has one of its modules has loaded it already.
    torch = sys.modules.get("torch")
    if isinstance(user_classifier, str | os.PathLike):
        try:
            graph = onnx.load(user_classifier, "protobuf")
        except Exception as error:  # a damaged file can fail in several libraries
            raise OpensetError(
                f"cannot read {user_classifier} as ONNX: {cause_of(error)}; export the classifier "
                "to ONNX"
            ) from error
    elif torch and isinstance(user_classifier, torch.nn.Module):
        from openset.encoders.export import trace_classifier

        graph = trace_classifier(user_classifier, spec)
    else:
        raise OpensetError(
            f"the classifier is a {type(user_classifier).__name__}; give an ONNX file, a "
            "torch.nn.Module, or a fitted scikit-learn classifier that has predict_proba or "
            "decision_function"
        )
    return GraphClassifier(classifier_network(graph, spec))
