"""A model file is loaded, changed and saved, while other commands may be writing it too."""

from collections.abc import Callable
from pathlib import Path

from openset.base.atomic import check_outputs
from openset.base.file_kinds import Kind
from openset.base.turns import correct_in_place, sole_writer, version_of
from openset.model.file.reading import check_model_path, load_model
from openset.model.file.writing import save_model
from openset.model.model import Model


def update_model_file(
    path: Path, change: Callable[[Model], Model], output: Path | None = None
) -> Model:
    """Load a model file, change the model, and save it.

    If another command saves the file while it is being changed in place, the change is made again
    to that newer version.

    Parameters
    ----------
    path : Path
        The model file to load.
    change : callable
        Takes a model and returns the changed one. It may be called twice.
    output : Path, optional
        Where to save the changed model. By default it replaces ``path``.

    Returns
    -------
    Model
        The model that was saved.

    Raises
    ------
    OpensetError
        If the model cannot be read, or ``output`` cannot or must not be written.
    """
    check_model_path(path)
    if output is None or output.resolve() == path.resolve():
        return correct_in_place(path, load_model, change, save_model)
    version_before = version_of(output)
    check_outputs({Kind.MODEL: output}, [path])
    with sole_writer(output, version_before):
        model = change(load_model(path))
        save_model(model, output)
    return model
