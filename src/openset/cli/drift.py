"""The command ``openset drift``, which tests whether new samples are like the training ones."""

from typing import Annotated

from typer import Exit, Option

from openset.base.errors import counted, sentence
from openset.cli import options, terminal
from openset.model.file.reading import load_model
from openset.model.summary import percent
from openset.samples.inputs import find_inputs
from openset.workflows.drift import drift as test_batch

_DRIFTED = 4  # the exit status


def drift(
    model_file: options.ModelFile,
    inputs: options.Inputs,
    as_json: options.Json = False,
    fail_on_drift: Annotated[
        bool, Option("--fail-on-drift", help="For scripts: exit with status 4 if drift is found.")
    ] = False,
    false_alarm: options.OtherRate = None,
    device: options.Device = "auto",
    cache: options.Cache = False,
    ray: options.Ray = None,
) -> None:
    """Tell whether new samples still look like the training ones.

    If even the ordinary ones have changed, as with a new camera, the batch has drifted and there
    may be many more false alarms. The test tells that from a batch that only holds some unknowns.
    """
    model = load_model(model_file)
    sources = find_inputs(inputs, model.selector()).sources
    with options.executor_on(device, cache, ray) as executor:
        found = test_batch(model, sources, executor, false_alarm)
    if as_json:
        terminal.say_json(found)
    else:
        terminal.say(sentence(found["message"]))
        if found["tested"] and found["diagnosis"] != "uncalibrated":
            flagged = percent(found["flagged_share"])
            expected = percent(found["expected_flagged_share"])
            tested = counted(found["tested"], model.modality.noun)
            terminal.say(f"Called unknown: {flagged} of {tested}, where {expected} is usual.")
    if fail_on_drift and found["drifted"]:
        raise Exit(_DRIFTED)
    terminal.report_unreadable(found["unreadable"])
