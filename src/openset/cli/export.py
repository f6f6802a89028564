"""The command ``openset export``, which writes a model as one ONNX file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from openset.base.atomic import check_outputs
from openset.base.file_kinds import Kind
from openset.cli import options, terminal
from openset.model.summary import percent
from openset.workflows.export import whole
from openset.workflows.export.checking import MAP_OUTPUT, OUTPUTS


def export(
    model_file: options.ModelFile,
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT.onnx", help="The ONNX file to write.")
    ],
    false_alarm: options.OtherRate = None,
    maps: Annotated[
        bool,
        Option(
            "--maps",
            help="For the method patch: also output a map of where each image is strange.",
        ),
    ] = False,
) -> None:
    """Write a model as an ONNX file, which runs without openset.

    ONNX is a format that many programming languages can run. The file takes an image's pixels, or a
    table's row, and gives the answer.
    """
    check_outputs({Kind.EXPORT: output}, [model_file])
    model, false_alarm = options.model_and_rate(model_file, false_alarm)
    trials = whole.export(model, output, false_alarm, maps=maps)
    size = terminal.size_in_words(output.stat().st_size)
    outputs = [*OUTPUTS, MAP_OUTPUT] if maps else [*OUTPUTS]
    port = model.modality.port(model.width)
    shape = " x ".join(map(str, ["batch", *port.shape]))
    terminal.say(
        f"Saved {output} ({size}) at a false-alarm rate of {percent(false_alarm)}. "
        f"It agrees with predict on {trials} trial {model.modality.noun}s.",
        f"Input: {port.name} ({port.kind.__name__}, {shape}). Outputs: {', '.join(outputs)}.",
    )
