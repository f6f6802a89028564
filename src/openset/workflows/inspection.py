"""A whole run of ``predict``: from a model and its inputs to verdicts and every output.

The command, the estimators and the app all run an ``Inspection``, so they cannot disagree. The
predictions pass one at a time through these stages, and no stage keeps more than it needs:

    score -> judge -> log -> draw -> journal -> test for drift, gather -> count -> table

The files are sorted after that, since heatmaps read them where they were. The report is drawn last
of all, because its commands must name the files where they are after a move.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import cast

from openset.base.atomic import check_outputs, replacing
from openset.base.errors import OpensetError
from openset.base.file_kinds import Kind
from openset.base.table_files import check_table, check_table_name, write_table
from openset.executors.executor import Executor
from openset.model.file.writing import id_of
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.model.verdict import COLUMNS, Verdict
from openset.samples.table import Sources
from openset.workflows.batch import Judged, Judging
from openset.workflows.decisions import decision_log
from openset.workflows.drawing import Drawings
from openset.workflows.drift import Batch
from openset.workflows.gathering import Gathered, Gatherer
from openset.workflows.journal import journal_for
from openset.workflows.predict import predict
from openset.workflows.sorting import Sorter, sorter_for

# Makes the report's page from the model, what was gathered, and the false-alarm rate in use. The
# caller supplies it, because pages belong to ``web``, which is a higher layer.
DrawReport = Callable[[Model, Gathered, float], bytes]


class AlreadySortedError(OpensetError):
    """Every input was sorted into the chosen folder earlier, so there is nothing to judge."""


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """The files and folders that a run writes. Each is optional.

    All but the report and the log need inputs that are named by strings, as files are.

    Attributes
    ----------
    table : Path, optional
        The table of verdicts, with one row for each input.
    resume : bool, default=False
        Whether to go on with a stopped run that was writing the same table.
    report : Path, optional
        The report, which is one HTML page.
    heatmaps : Path, optional
        The folder for copies of the pictures that are tinted where they are strange.
    masks : Path, optional
        The folder for black and white masks of the defects.
    regions : Path, optional
        The JSON file that lists the defects' regions in COCO's format.
    log : Path, optional
        The log of decisions, which is appended to.
    sort_into : Path, optional
        The folder into which the inputs are sorted, with a subfolder for each verdict.
    move : bool, default=False
        Whether to move the files into ``sort_into``, instead of copying them.

    Raises
    ------
    OpensetError
        If ``resume`` is set without a table, or the table's name is not that of a known format.
    """

    table: Path | None = None
    resume: bool = False
    report: Path | None = None
    heatmaps: Path | None = None
    masks: Path | None = None
    regions: Path | None = None
    log: Path | None = None
    sort_into: Path | None = None
    move: bool = False

    def __post_init__(self) -> None:
        if self.resume and not self.table:
            raise OpensetError(
                "--resume needs the file that the stopped run wrote; name it with -o"
            )
        if self.table:
            check_table_name(self.table)

    @property
    def files(self) -> dict[Kind, Path | None]:
        """The outputs that are single files, by their kind."""
        return {
            Kind.VERDICTS: self.table,
            Kind.REPORT: self.report,
            Kind.REGIONS: self.regions,
            Kind.LOG: self.log,
        }


@dataclass
class Tally:
    """How many inputs got each kind of verdict.

    Attributes
    ----------
    known : int
        The inputs that were given a known class.
    unknown : int
        The inputs that were called unknown.
    unreadable : int
        The inputs that could not be read, and so have no label.
    for_review : int
        The known and unknown inputs that were also marked for a person to look at.
    """

    known: int = 0
    unknown: int = 0
    unreadable: int = 0
    for_review: int = 0

    @property
    def total(self) -> int:
        """The number of all the inputs, including the unreadable ones."""
        return self.known + self.unknown + self.unreadable

    def count(self, verdict: Verdict) -> None:
        """Add one verdict to the counts.

        Parameters
        ----------
        verdict : Verdict
            The final verdict on one input.
        """
        if verdict.needs_review:
            self.for_review += 1
        if verdict.is_unknown is None:
            self.unreadable += 1
        elif verdict.is_unknown:
            self.unknown += 1
        else:
            self.known += 1


@dataclass
class Outcome:
    """What a finished run has to tell, besides the verdicts.

    Attributes
    ----------
    tally : Tally
        How many inputs got each kind of verdict.
    page : bytes
        The report's HTML, or nothing if no report was drawn.
    warnings : list of str
        Sentences about drift, and about training files among the inputs. There are none unless the
        batch was tested for drift.
    adapting_would_help : bool
        Whether that test suggests that adapting to the batch would catch more unknown samples.
    """

    tally: Tally = field(default_factory=Tally)
    page: bytes = b""
    warnings: list[str] = field(default_factory=list)
    adapting_would_help: bool = False


def _discard(verdicts: Iterator[Verdict]) -> None:
    """Run the stream to its end, and keep nothing."""
    deque(verdicts, maxlen=0)


@dataclass(frozen=True)
class Inspection:
    """How to judge a batch of inputs, and what to do with the verdicts.

    Options that contradict each other are refused at once, before any input is looked for.

    Attributes
    ----------
    judging : Judging
        The model, and how its scores become verdicts.
    outputs : Outputs
        The files and folders to write.
    receive : callable
        Takes an iterator of the verdicts in order, unless they go to ``outputs.table``. It must
        read them all, since they are computed as it reads. By default they are discarded.
    draw_report : callable, optional
        Makes the report. It is needed for ``outputs.report``. Without that path, the page is only
        returned.
    on_resume : callable, optional
        Is told how many inputs a stopped run had judged, and how many there are in all.
    test_drift : bool, default=False
        Whether to compare the batch with the training samples. A report always does.

    Raises
    ------
    OpensetError
        If a report is combined with an expected class, or resuming with a choice that needs the
        whole batch.
    """

    judging: Judging
    outputs: Outputs = field(default_factory=Outputs)
    receive: Callable[[Iterator[Verdict]], None] = _discard
    draw_report: DrawReport | None = None
    on_resume: Callable[[int, int], None] | None = None
    test_drift: bool = False

    def __post_init__(self) -> None:
        assert self.draw_report or not self.outputs.report
        if self.draw_report and self.judging.expect is not None:
            raise OpensetError(
                "a report shows the model's own verdicts, which --expect would contradict; "
                "leave out one of them"
            )
        if self.outputs.resume and (self.judging.needs_whole_batch or self.outputs.regions):
            raise OpensetError(
                "--adapt, --false-discovery and --regions need the whole batch, so they cannot "
                "--resume; with --cache a second run skips the encoding"
            )

    @property
    def columns(self) -> dict[str, type]:
        """The columns of the table of verdicts."""
        return COLUMNS

    def run(
        self,
        sources: Sources,
        executor: AbstractContextManager[Executor],
        other_inputs: Iterable[str | Path] = (),
    ) -> Outcome:
        """Judge the inputs, and write the outputs.

        Parameters
        ----------
        sources : sequence, or ndarray of shape (n_samples, n_features)
            Paths, samples in memory, or the rows of a table.
        executor : context manager of Executor
            It is entered once every check has passed, and left before the report is drawn, so a
            cluster is held only while it has work.
        other_inputs : iterable of str or Path, optional
            Further files that no output may replace, such as the model's file. The sources are
            always protected.

        Returns
        -------
        Outcome
            The counts of the verdicts, the report, and any warnings.

        Raises
        ------
        AlreadySortedError
            If every input was sorted into ``outputs.sort_into`` earlier.
        OpensetError
            If the sources are not of the model's kind, or an output cannot or must not be written.
        """
        model = self.judging.model
        false_alarm = self.judging.false_alarm

        model.check_takes(sources)
        source_files = (source for source in sources if isinstance(source, str))
        check_outputs(self.outputs.files, chain(other_inputs, source_files))
        if self.outputs.table:
            check_table(self.outputs.table, self.columns)
        sorter = sorter_for(self.outputs.sort_into, model.classes, self.outputs.move)
        if sorter:
            sources = _still_to_sort(sorter, sources)
        drawings = self._prepare_drawings(sources)

        gatherer = Gatherer(model, sources, false_alarm) if self.draw_report else None
        batch = gatherer.batch if gatherer else None
        if self.test_drift and not batch:
            batch = Batch(model, false_alarm)
        outcome = Outcome()
        to_sort: list[Verdict] = []

        with ExitStack() as stack:
            workers = stack.enter_context(executor)
            judged = self._start_judging(sources, workers, drawings, stack)
            predictions = judged.predictions
            watcher = gatherer or batch  # a gatherer passes the predictions through its own batch
            if watcher:
                predictions = watcher.watching(predictions)
            self._deliver(_count_verdicts(predictions, outcome.tally, to_sort if sorter else None))
            gathered = gatherer.finish(workers) if gatherer else None

        try:
            if sorter:
                sorter.place_all(to_sort)
        finally:  # a sort that stops half-way does not cost the report
            if gathered:
                moved = sorter.moved if sorter else {}
                outcome.page = self._make_report(judged, gathered.after_moving(moved))
        if batch:
            outcome.warnings = batch.warnings()
            outcome.adapting_would_help = not self.judging.adapt and batch.would_adapt()
        return outcome

    def _prepare_drawings(self, sources: Sources) -> Drawings:
        """Check the places for heatmaps, masks and regions."""
        return Drawings(
            self.judging.model,
            cast(Sequence[str], sources),
            heatmaps=self.outputs.heatmaps,
            masks=self.outputs.masks,
            regions=self.outputs.regions,
            least_area=self.judging.least_area,
        )

    def _start_judging(
        self, sources: Sources, executor: Executor, drawings: Drawings, stack: ExitStack
    ) -> Judged:
        """Start the stream that has one prediction for each source. ``stack`` closes what it opens.

        A run that writes a table keeps a journal. When it is resumed, the verdicts that the journal
        holds are taken from there, and only the other sources are scored.
        """
        log = stack.enter_context(decision_log(self.outputs.log))

        def judge(subset: Sources) -> Judged:
            scored = predict(self.judging.model, subset, executor, self.judging.false_alarm)
            judged = self.judging.of(stack.enter_context(closing(scored)))
            if log:
                judged = log.recording(judged, subset, id_of(self.judging.model))
            return drawings.of(judged)

        if not self.outputs.table:
            return judge(sources)
        paths = cast(Sequence[str], sources)
        journal = stack.enter_context(
            journal_for(self.outputs.table, self.judging, paths, resume=self.outputs.resume)
        )
        waiting = journal.waiting()
        if self.outputs.resume and self.on_resume:
            self.on_resume(len(paths) - len(waiting), len(paths))
        fresh = judge(waiting)
        return Judged(fresh.model, fresh.false_alarm, journal.merged(fresh.predictions))

    def _make_report(self, judged: Judged, gathered: Gathered) -> bytes:
        """Draw the report, and write it if it has a path."""
        assert self.draw_report
        page = self.draw_report(judged.model, gathered, judged.false_alarm)
        if self.outputs.report:
            with replacing(self.outputs.report) as file:
                file.write(page)
        return page

    def _deliver(self, verdicts: Iterator[Verdict]) -> None:
        """Write the verdicts to the table if there is one, or else hand them to ``receive``."""
        if self.outputs.table:
            write_table(self.outputs.table, self.columns, map(vars, verdicts))
        else:
            self.receive(verdicts)


def _still_to_sort(sorter: Sorter, sources: Sources) -> list[str]:
    """Leave out the files that an earlier run put into the sorter's folder."""
    unsorted = sorter.unsorted(sources)
    if not unsorted:
        raise AlreadySortedError(
            f"all of these are sorted into {sorter.folder} already; give new files"
        )
    return unsorted


def _count_verdicts(
    predictions: Iterable[Prediction], tally: Tally, kept: list[Verdict] | None
) -> Iterator[Verdict]:
    """Pass on each prediction's verdict, count it, and add it to ``kept`` if that is a list."""
    for prediction in predictions:
        tally.count(prediction.verdict)
        if kept is not None:
            kept.append(prediction.verdict)
        yield prediction.verdict
