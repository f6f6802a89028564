"""``openset calibrate``."""

from typing import Annotated

from typer import Argument, Option

from openset.base.errors import counted
from openset.cli import options, terminal
from openset.cli.info import rate_lines
from openset.executors.executor import LocalExecutor
from openset.model.model import Model
from openset.model.summary import percent
from openset.samples.folders import find_classes
from openset.workflows import recalibrate, update


def calibrate(
    model_file: options.ModelFile,
    data: Annotated[
        str, Argument(metavar="DATA", help="Fresh samples; folders that are no class are unknown.")
    ],
    miss_rate: Annotated[
        float | None, Option(metavar="R", help="The share of unknowns that may pass as known.")
    ] = None,
    false_alarm: options.OtherRate = None,
    output: options.NewModel = None,
    device: options.Device = "auto",
    cache: options.Cache = True,
) -> None:
    """Set a model's threshold anew on fresh samples."""
    done: list[recalibrate.Recalibrated] = []

    def change(model: Model) -> Model:
        samples = find_classes(data, model.selector(), part="test", known=model.classes)
        executor = LocalExecutor.on(device, cache=cache)
        done.append(recalibrate.calibrate(model, samples, executor, miss_rate, false_alarm))
        return done[-1].model

    model = update.updated_file(model_file, change, output)
    result = done[-1]
    noun = model.modality.noun
    terminal.say(f"Took {counted(result.known, noun)} as known and {result.unknown:,} as unknown.")
    if result.known:
        terminal.say(f"The old threshold called {percent(result.before)} of the known unknown.")
    if result.trade_off:
        terminal.say("")
        terminal.say_table(
            ["false alarms", "likely range", "unknowns missed", "likely range", ""],
            (
                [
                    *(percent(row.false_alarm), " to ".join(map(percent, row.false_alarm_range))),
                    *(percent(row.missed), " to ".join(map(percent, row.missed_range))),
                    "saved" * row.chosen,
                ]
                for row in result.trade_off
            ),
        )
        terminal.say("")
    terminal.say(*rate_lines(model), f"Saved {output or model_file}.")
    terminal.finish(result.unreadable)
