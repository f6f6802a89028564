"""The command ``openset calibrate``, which sets a saved model's threshold anew."""

from typing import Annotated

from typer import Argument, Option

from openset.base.errors import counted
from openset.cli import options, terminal
from openset.cli.info import rate_lines
from openset.executors.executor import LocalExecutor
from openset.model.file.updating import update_model_file
from openset.model.model import Model
from openset.model.summary import percent
from openset.samples.folders import find_classes
from openset.workflows import recalibrate


def calibrate(
    model_file: options.ModelFile,
    data: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="A folder of samples that the model has not seen. Any subfolder that is not named "
            "for one of its classes holds unknown samples.",
        ),
    ],
    miss_rate: Annotated[
        float | None,
        Option(
            metavar="R",
            help="Set the threshold so that at most this share of the unknown samples passes as "
            "known, such as 0.1 for 10%. DATA must hold some unknown samples.",
        ),
    ] = None,
    false_alarm: options.OtherRate = None,
    output: options.NewModel = None,
    device: options.Device = "auto",
    cache: options.Cache = True,
) -> None:
    """Set a model's threshold anew on fresh samples.

    The threshold is how strange a sample must look to be called unknown. Set it anew if there are
    too many false alarms, as after a change of camera or light.
    """
    # The change is made again if another command saves the model meanwhile. The last one counts.
    attempts: list[recalibrate.Recalibrated] = []

    def change(model: Model) -> Model:
        samples = find_classes(data, model.selector(), part="test", known=model.classes)
        executor = LocalExecutor.on(device, cache=cache)
        attempts.append(recalibrate.calibrate(model, samples, executor, miss_rate, false_alarm))
        return attempts[-1].model

    model = update_model_file(model_file, change, output)
    result = attempts[-1]
    noun = model.modality.noun
    terminal.say(f"Took {counted(result.known, noun)} as known and {result.unknown:,} as unknown.")
    if result.known:
        terminal.say(f"The old threshold gave {percent(result.before)} false alarms on these.")
    if result.trade_off:
        terminal.say("")
        terminal.say_table(
            ["false alarms", "likely range", "unknowns missed", "likely range", ""],
            (
                [
                    percent(point.false_alarm),
                    " to ".join(map(percent, point.false_alarm_range)),
                    percent(point.missed),
                    " to ".join(map(percent, point.missed_range)),
                    "saved" if point.chosen else "",
                ]
                for point in result.trade_off
            ),
        )
        terminal.say("")
    terminal.say(*rate_lines(model), f"Saved {output or model_file}.")
    terminal.report_unreadable(result.unreadable)
