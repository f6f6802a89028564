"""``openset export``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from openset.base.atomic import check_outputs, replacing
from openset.cli import options, terminal
from openset.export.checking import check, probes
from openset.export.whole import OUTPUTS, whole_graph
from openset.model.summary import percent


def export(
    model_file: options.ModelFile,
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT.onnx", help="The file to write.")
    ],
    false_alarm: options.OtherRate = None,
) -> None:
    """Write one ONNX file that goes from pixels to a verdict."""
    check_outputs([output], [model_file])
    model, rate = options.model_and_rate(model_file, false_alarm)
    graph, images = whole_graph(model, rate), probes(model)
    check(graph, model, rate, images)
    with replacing(output) as file:
        file.write(graph)
    terminal.say(
        f"Saved {output} ({len(graph) / 1e6:.1f} MB) at a false-alarm rate of {percent(rate)}. "
        f"It agrees with predict on {len(images)} trial images.",
        f"Input: image (uint8 RGB, batch x height x width x 3). Outputs: {', '.join(OUTPUTS)}.",
    )
