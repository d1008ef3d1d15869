"""`rotwatch judge`."""

import os
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from rotwatch.cli.file_progress import counted
from rotwatch.cli.recorded_calls import CALL_OPTIONS, RecordedArguments, call_source, criteria_option, import_files
from rotwatch.cli.run_options import run_options
from rotwatch.cli.running import RunProgress, carry_out, run_setup
from rotwatch.core.errors import InputError

if TYPE_CHECKING:
    from rotwatch.probe.replay.recorded import CallSource
    from rotwatch.probe.run import RunSetup

_COPIED_AT_ONCE = 200


@dataclass(frozen=True, kw_only=True)
class JudgeArguments(RecordedArguments):
    purpose = "judge with"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.criteria and self.function:
            raise InputError("--criteria is for a model; a function has its own")
        for path in self.paths:
            if path == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))):
                raise InputError(f"{path}: judge reads its input twice, so save it to a file first")


@click.command("judge")
@run_options(
    "Judge with",
    "from a Call to True, False or None",
    click.option("--samples", type=click.IntRange(1, 100_000), default=200, show_default=True, help="Calls in all."),
    criteria_option,
    *CALL_OPTIONS,
)
def command(**given: Any) -> None:
    """Grade a sample of recorded replies, spread evenly over lengths, and record the outcome "judge".

    It takes calls whose text the store has kept, or imports the files that you name. A model judge sees each reply
    and the passages of its prompt that bear on it.

    It prints the tokens that it plans to use and asks first. The same command resumes a run that was interrupted, and
    after a finished one grades other calls.
    """
    arguments, progress = JudgeArguments(**given), RunProgress()

    from rotwatch.probe.replay.judge_run import JudgeRun
    from rotwatch.probe.replay.judges import FunctionJudge, JudgingFunction, ModelJudge

    with (
        run_setup(arguments, progress, JudgingFunction) as setup,
        call_source(arguments, setup, as_stored=True) as source,
    ):
        judge = FunctionJudge(setup.target) if arguments.function else ModelJudge(setup.target, arguments.criteria)
        run = JudgeRun.resume_or_start(setup, source, judge, arguments.samples)
        if arguments.paths:
            _refuse_reused(source.reused_ids or _ids_in_use(arguments, setup, source))
        prepare = partial(_import, arguments, setup, progress) if arguments.paths else None
        carry_out(run, "Judging with", arguments, progress, prepare)


def _ids_in_use(arguments: JudgeArguments, setup: "RunSetup", source: "CallSource") -> int:
    """Tries the import on a copy of the stored calls with the same ids, since the user has not yet agreed to it."""
    from rotwatch.probe.results import temporary_store
    from rotwatch.store.listing import CallFilter, calls_by_id, list_calls
    from rotwatch.store.records import write_records

    ids, copied = (call.id for call, _ in list_calls(source.store, CallFilter())), 0
    with temporary_store() as copy:
        while batch := list(islice(ids, _COPIED_AT_ONCE)):
            copied += write_records(copy, calls_by_id(setup.store, batch)).calls
        return import_files(arguments, copy, setup.settings).renamed_calls if copied else 0


def _import(arguments: JudgeArguments, setup: "RunSetup", progress: RunProgress) -> None:
    """An outcome needs its call in the store. The settings decide whether the text goes with it."""
    totals = import_files(arguments, setup.store, setup.settings)
    progress.say(f"Imported {counted(totals.new_calls, 'new call')}.")
    _refuse_reused(totals.renamed_calls)


def _refuse_reused(calls: int) -> None:
    if calls:
        raise InputError(
            f"nothing was sent: {calls:,} of the calls have the id of another call, which would get their grades; "
            "give them ids of their own"
        )
