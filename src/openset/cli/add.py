"""``openset add``."""

from typing import Annotated

from typer import Argument, Option

from openset.base.errors import OpensetError
from openset.cli import options, terminal
from openset.cli.learned import learned_lines
from openset.executors.executor import LocalExecutor
from openset.model.model import Model
from openset.samples.folders import find_as, find_classes, find_unknown
from openset.workflows import update


def add(
    model_file: options.ModelFile,
    data: Annotated[
        list[str],
        Argument(metavar="DATA", help="As for fit; with --label or --unknown, single files too."),
    ],
    label: Annotated[
        str | None,
        Option(metavar="NAME", help="One class for all of it, or with --unknown the fault's name."),
    ] = None,
    unknown: Annotated[
        bool, Option("--unknown", help="These are examples of what should be called unknown.")
    ] = False,
    output: options.NewModel = None,
    device: options.Device = "auto",
    cache: options.Cache = False,
) -> None:
    """Teach a model a new class, more examples, or examples of the unknown."""
    if label is not None and not label.strip():
        raise OpensetError("--label is empty; give the class a name")
    if label is None and not unknown and len(data) > 1:
        raise OpensetError("several arguments make one class; name it with --label")

    def change(model: Model) -> Model:
        if unknown:
            samples = find_unknown(data, model.selector(), label)
        elif label:
            samples = find_as(label, data, model.selector())
        else:
            samples = find_classes(data[0], model.selector(), known=model.classes)
        return update.add(model, samples, LocalExecutor.on(device, cache=cache))

    model = update.updated_file(model_file, change, output)
    saved = output or model_file
    terminal.say(*learned_lines(model, saved), f"Saved {saved}.")
    terminal.finish(model.examples.left_out.unreadable)
