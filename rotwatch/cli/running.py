"""Takes a run of `probe`, `replay` or `judge` from its target and the user's consent to its printed results."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from typing import TYPE_CHECKING

import click

from rotwatch import settings
from rotwatch.cli.options import command_store
from rotwatch.cli.run_options import RunArguments
from rotwatch.core.clock import to_datetime
from rotwatch.core.errors import InputError, PeerError
from rotwatch.core.text import printable

if TYPE_CHECKING:
    from rotwatch.probe.run import Run, RunSetup
    from rotwatch.probe.trials import Target, Trial

_QUIET_SECONDS = 30
_CLEAR_LINE = "\r\x1b[K"


class RunProgress:
    """A line for each stage, and between them a counter: live on a terminal, now and then in a log."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._last_line = time.monotonic()

    def say(self, line: str) -> None:
        click.echo(_CLEAR_LINE * self._live + printable(line), err=True)
        self._last_line = time.monotonic()

    def note(self, remark: str) -> None:
        self.say(f"note: {remark}")

    def advance(self, trial: "Trial", left: int, spent: int) -> None:
        line = f"{trial.place}: {left:,} to go, {spent:,} tokens used or held"
        if self._live:
            click.echo(_CLEAR_LINE + printable(line), err=True, nl=False)
        elif time.monotonic() - self._last_line > _QUIET_SECONDS:
            self.say(line)


@contextmanager
def run_setup(
    arguments: RunArguments, progress: RunProgress, load: "Callable[[str], Target] | None" = None
) -> "Iterator[RunSetup]":
    """`load` makes the target of --function, if that is not a model."""
    from rotwatch.cli.report import style_for
    from rotwatch.probe.run import RunSetup
    from rotwatch.probe.targets import FunctionTarget
    from rotwatch.recorder import redirect

    if style_for(arguments.style, arguments.output) == "html":
        # A missing extra should be found before the money is spent.
        import rotwatch.render.html  # noqa: F401
    # Read before the user's module loads, since it may call `configure`.
    ours, store = settings.current(), command_store()
    # The user's function may be tracked itself, and these calls are not its traffic.
    with redirect(lambda _: None):
        function = arguments.function
        target = (load or FunctionTarget)(function) if function else endpoint(arguments, arguments.model_name)
        with closing(target):
            yield RunSetup(
                target=target,
                model=arguments.model_name,
                name=arguments.run,
                max_tokens=arguments.max_tokens,
                reply_tokens=arguments.reply_tokens,
                concurrency=arguments.concurrency or (1 if function else 4),
                store=store,
                settings=ours,
                listener=progress,
            )


def endpoint(arguments: RunArguments, model: str) -> "Target":
    from rotwatch.probe.targets import HttpTarget

    return HttpTarget(
        arguments.openai or arguments.anthropic or "",
        api="openai" if arguments.openai else "anthropic",
        model=model,
        key_name=arguments.key_env,
        parameters=dict(arguments.param),
        reply_tokens=arguments.reply_tokens,
        timeout=arguments.timeout,
    )


def carry_out(
    run: "Run", doing: str, arguments: RunArguments, progress: RunProgress, prepare: Callable[[], None] | None = None
) -> None:
    """`prepare` is called once the user has agreed, before anything is sent."""
    from rotwatch.probe.run import graceful_stop

    progress.say(f"{doing} {arguments.model_name}" + (f" at {run.setup.target.name}" if arguments.model else ""))
    answered_before = run.result_store.last_answer_us
    if _agreed(run, progress, yes=arguments.yes):
        if prepare:
            prepare()
        # What the user's function prints must not end up in the results.
        with graceful_stop(run.sender), redirect_stdout(sys.stderr):
            for line in run.send():
                progress.say(line)
    if run.sender.interrupted:
        progress.say("The answers so far are stored. The same command resumes from here.")
        raise KeyboardInterrupt
    run.sender.error = run.sender.error or run.failure()
    _finish(run, progress, arguments, advanced=run.result_store.last_answer_us != answered_before)


def _agreed(run: "Run", progress: RunProgress, *, yes: bool) -> bool:
    """False if there is nothing left to send."""
    from rotwatch.probe.spending import planned_cost

    when = f"{to_datetime(run.result_store.last_answer_us):%Y-%m-%d %H:%M} UTC"
    if not run.has_work():
        progress.say(f"This run was finished on {when}, so nothing is sent. To measure anew, name another: --run NAME.")
        return False
    for line in run.plan_lines():
        progress.say(line)
    if run.result_store.last_answer_us:
        progress.say(
            f"Resuming from {when}: {run.result_store.spent:,} tokens are used, and no answer is asked for again."
        )
    progress.say(f"It never passes {run.max_tokens:,} tokens in all, replies and retries included (--max-tokens).")
    if run.max_tokens < planned_cost(run.trials).prompt_tokens:
        progress.say(run.tight_cap)
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        raise InputError("nothing was sent: there is no terminal to ask on, so agree with --yes")
    if not yes and not click.confirm("Go ahead?", err=True):
        raise InputError("nothing was sent")
    return True


def _finish(run: "Run", progress: RunProgress, arguments: RunArguments, *, advanced: bool) -> None:
    """Whatever was paid for is reported, also when the run ends in an error."""
    from rotwatch.cli.report import deliver, style_for
    from rotwatch.probe.results import render_results
    from rotwatch.render.terminal import Screen

    sender, output, style = run.sender, arguments.output, style_for(arguments.style, arguments.output)
    if run.result_store.last_answer_us:
        results = run.results()
        deliver(render_results(results, style, Screen() if output else Screen.of_stdout()), style, output)
        if output:
            click.echo(render_results(results, "text", Screen.of_stdout()), nl=False)
    if sender.error:
        raise sender.error
    if sender.out_of_budget:
        message = f"the next call could pass --max-tokens {run.max_tokens:,}; the same command with more goes on"
        if not run.result_store.last_answer_us:
            raise InputError(message)
        if run.repeats and not advanced:
            # Or a nightly job would stay at its cap for ever, and seem to succeed.
            raise InputError(f"{message}, and --run NAME starts another run")
        progress.note(f"stopped early: {message}")
    elif not run.result_store.last_answer_us:
        raise PeerError("no call was answered")
