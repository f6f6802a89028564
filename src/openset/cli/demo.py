"""``openset demo``."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from openset.cli import options, terminal
from openset.cli.evaluate import evaluate
from openset.cli.fit import fit
from openset.cli.predict import predict
from openset.samples.digits import write_digits


def demo(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Where the images, model and report go.")
    ] = Path("openset-demo"),
    backbone: options.Backbone = None,
    size: options.Size = None,
    device: options.Device = "auto",
) -> None:
    """Try it on handwritten digits: six known, four unknown."""
    train, test = write_digits(folder)
    model, verdicts = folder / "digits.openset", folder / "verdicts.csv"
    terminal.say(f"Wrote the digits 0 to 5 to {train}, and others of 0 to 9 to {test}.")
    flags = [
        part
        for flag, value in (("--backbone", backbone), ("--size", size))
        if value
        for part in (flag, value)
    ]
    _announce("fit", train, "-o", model, *flags)
    fit(str(train), model, backbone=backbone, size=size, device=device)
    _announce("predict", model, test, "-o", verdicts, "--cache")
    predict(model, [str(test)], verdicts, device=device, cache=True)
    _announce("evaluate", model, test, "--report", report := folder / "report.html")
    evaluate(model, str(test), report=report, device=device)


def _announce(*words: object) -> None:
    terminal.say("", f"$ openset {shlex.join(map(str, words))}")
