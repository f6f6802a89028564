"""``openset add``."""

from typing import Annotated

from typer import Argument, Option

from openset.base.atomic import locked
from openset.base.errors import OpensetError
from openset.cli import options, terminal
from openset.cli.learned import learned_lines
from openset.data.folders import find_as, find_classes
from openset.encoding.encoder import Runtime
from openset.methods.editing import check_editable, with_samples
from openset.model.file import check_model_path, load_model, save_model


def add(
    model_file: options.ModelFile,
    data: Annotated[
        list[str], Argument(metavar="DATA", help="As for fit; with --label, single files too.")
    ],
    label: Annotated[
        str | None, Option(metavar="NAME", help="One class for all of it, new or known.")
    ] = None,
    device: options.Device = "auto",
    cache: options.Cache = False,
) -> None:
    """Teach a model a new class or more examples, in place."""
    if label is not None and not label.strip():
        raise OpensetError("--label is empty; give the class a name")
    if label is None and len(data) > 1:
        raise OpensetError("several arguments make one class; name it with --label")
    check_model_path(model_file)
    with locked(model_file):
        check_editable(model := load_model(model_file))
        kind = model.kind
        found = find_as(label, data, kind) if label else find_classes(data[0], kind=kind)
        fitted = with_samples(model, found, Runtime.of(device, cache=cache))
        save_model(fitted.model, model_file)
    terminal.say(*learned_lines(fitted, found.skipped), f"Saved {model_file}.")
    terminal.finish(fitted.prepared.read.unreadable)
