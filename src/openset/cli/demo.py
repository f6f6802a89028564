"""The command ``openset demo``, which runs ``fit``, ``predict`` and ``evaluate`` on digits."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from openset.base.file_kinds import Kind, check_replaceable
from openset.base.shell import quoted
from openset.cli import options, terminal
from openset.cli.evaluate import evaluate
from openset.cli.fit import fit
from openset.cli.predict import predict
from openset.samples.digits import write_digits


def demo(
    folder: Annotated[
        Path,
        Argument(metavar="FOLDER", help="The folder to write the images, model and report to."),
    ] = Path("openset-demo"),
    backbone: options.Backbone = None,
    size: options.Size = None,
    device: options.Device = "auto",
) -> None:
    """Try openset on pictures of handwritten digits.

    It learns the digits 0 to 5, and is then shown all ten, so that 6 to 9 should be unknown.
    """
    model = folder / "digits.openset"
    verdicts = folder / "verdicts.csv"
    report = folder / "report.html"
    # A file of the user's under one of these names is refused before anything is written.
    for path, kind in ((model, Kind.MODEL), (verdicts, Kind.VERDICTS), (report, Kind.REPORT)):
        check_replaceable(path, kind)
    train, test = write_digits(folder)
    terminal.say(f"Wrote the digits 0 to 5 to {train}, and others of 0 to 9 to {test}.")
    flags: list[object] = []
    if backbone:
        flags += ["--backbone", backbone]
    if size:
        flags += ["--size", size]
    _announce("fit", train, "-o", model, *flags)
    fit(str(train), model, backbone=backbone, size=size, device=device)
    _announce("predict", model, test, "-o", verdicts, "--cache")
    predict(model, [str(test)], verdicts, device=device, cache=True)
    _announce("evaluate", model, test, "--report", report)
    evaluate(model, str(test), report=report, device=device)


def _announce(*words: object) -> None:
    """Print a command as the user would type it."""
    terminal.say("", f"$ openset {' '.join(map(quoted, words))}")
