"""The command ``openset add``, which teaches a saved model more samples."""

from typing import Annotated

from typer import Argument, Option

from openset.base.errors import OpensetError
from openset.cli import options, terminal
from openset.cli.learned import learned_lines
from openset.executors.executor import LocalExecutor
from openset.model.file.updating import update_model_file
from openset.model.model import Model
from openset.samples.folders import find_classes
from openset.samples.one_label import find_as, find_unknown
from openset.workflows import update


def add(
    model_file: options.ModelFile,
    data: Annotated[
        list[str],
        Argument(
            metavar="DATA",
            help="The samples to learn, such as a folder with a subfolder for each class. With "
            "--label or --unknown, any number of files and folders.",
        ),
    ],
    label: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The class, new or known, that all the samples belong to. With --unknown, the "
            "name of the fault that they show.",
        ),
    ] = None,
    unknown: Annotated[
        bool, Option("--unknown", help="The samples are examples of what to call unknown.")
    ] = False,
    output: options.NewModel = None,
    device: options.Device = "auto",
    cache: options.Cache = False,
) -> None:
    """Teach a model a new class, or more examples.

    It can also take examples of what to call unknown. The files that the model was first fitted on
    are not needed.
    """
    if label is not None and not label.strip():
        raise OpensetError("--label is empty; give the class a name")
    if label is None and not unknown and len(data) > 1:
        raise OpensetError("several files or folders are added as one class; name it with --label")

    def change(model: Model) -> Model:
        if unknown:
            samples = find_unknown(data, model.selector(), label)
        elif label:
            samples = find_as(label, data, model.selector())
        else:
            samples = find_classes(data[0], model.selector(), known=model.classes)
        return update.add(model, samples, LocalExecutor.on(device, cache=cache))

    model = update_model_file(model_file, change, output)
    saved = output or model_file
    terminal.say(*learned_lines(model, saved), f"Saved {saved}.")
    terminal.report_unreadable(model.examples.left_out.unreadable)
