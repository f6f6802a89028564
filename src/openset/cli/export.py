"""``openset export``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from openset.base.atomic import check_outputs
from openset.base.file_kinds import Kind
from openset.cli import options, terminal
from openset.model.summary import percent
from openset.workflows.export import whole
from openset.workflows.export.checking import MAP, OUTPUTS


def export(
    model_file: options.ModelFile,
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT.onnx", help="The file to write.")
    ],
    false_alarm: options.OtherRate = None,
    maps: Annotated[
        bool, Option("--maps", help="For method patch: also give each image's anomaly map.")
    ] = False,
) -> None:
    """Write one ONNX file that goes from pixels, or from the rows of a table, to a verdict."""
    check_outputs({Kind.EXPORT: output}, [model_file])
    model, false_alarm = options.model_and_rate(model_file, false_alarm)
    trials = whole.export(model, output, false_alarm, maps=maps)
    megabytes, outputs = output.stat().st_size / 1e6, [*OUTPUTS, *[MAP] * maps]
    port = model.modality.port(model.width)
    shape = " x ".join(map(str, ["batch", *port.shape]))
    terminal.say(
        f"Saved {output} ({megabytes:.1f} MB) at a false-alarm rate of {percent(false_alarm)}. "
        f"It agrees with predict on {trials} trial {model.modality.noun}s.",
        f"Input: {port.name} ({port.kind.__name__}, {shape}). Outputs: {', '.join(outputs)}.",
    )
