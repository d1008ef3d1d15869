"""The sentences that explain an experiment's verdict, and what qualifies it."""

from collections.abc import Mapping, Sequence

from rotwatch.analysis.experiments import MIN_UNITS, Effect, ExperimentVerdict
from rotwatch.core.clock import HOUR, MINUTE
from rotwatch.report.experiment_model import ExperimentReason

SYMPTOMS_ONLY = ExperimentReason(
    code="symptoms_only",
    text="This rests on symptoms alone, which miss most wrong answers. Record an outcome or add checks.",
)


def points(difference: float) -> str:
    """A difference of rates, with its sign."""
    # Tables show the JSON's four places, and a sentence beside them must round to the same figure.
    return f"{round(round(difference, 4) * 100, 1) or 0:+.1f}"


def explain(
    verdict: ExperimentVerdict, effect: Effect, margin: float, needs_units: int | None = None, units: str = "sessions"
) -> ExperimentReason:
    """For any verdict but `broken`."""
    size = f"{points(effect.value)} points of pass rate (interval {points(effect.low)} to {points(effect.high)})"
    limit = f"the margin of {margin * 100:g} points"
    if verdict == "better":
        return ExperimentReason(code="gain", text=f"It does better than the control: {size}.")
    if verdict == "worse":
        return ExperimentReason(code="loss", text=f"It does worse than the control: {size}.")
    if verdict == "no_worse":
        loss = "There is a loss, but it is" if effect.high < 0 else "No gain is shown, and any loss is"
        return ExperimentReason(code="within_margin", text=f"{loss} within {limit}: {size}.")
    more = (
        f"About {needs_units:,} more {units} should settle it." if needs_units else f"More {units} may not settle it."
    )
    return ExperimentReason(code="undecided", text=f"So far {size}. A loss beyond {limit} is still possible. {more}")


def with_caveats(reason: ExperimentReason, caveats: Sequence[ExperimentReason]) -> ExperimentReason:
    return ExperimentReason(code=reason["code"], text=" ".join(part["text"] for part in (reason, *caveats)))


def nothing_judged(outcome: str | None) -> ExperimentReason:
    missing = f'No session in it has a result for the outcome "{outcome}".' if outcome else "No call in it is judged."
    advice = "Record the outcome, with a pass mark if it is a score." if outcome else "Record an outcome or add checks."
    return ExperimentReason(code="nothing_judged", text=f"{missing} {advice}")


def too_few(still_open: int, idle: int, wait: int, needs_units: int | None = None) -> ExperimentReason:
    text = f"Each arm needs {MIN_UNITS} sessions that have ended and are judged before they can be compared."
    if needs_units:
        text += f" If the arms do equally well, a verdict takes about {needs_units:,} more."
    if still_open:
        pause, setting = max((idle, "the experiment's `idle`"), (wait, "the outcome's `wait`"))
        length = f"{pause / HOUR:g}h" if pause >= HOUR else f"{pause / MINUTE:g}m"
        text += f" Still open: {still_open:,}. A session ends after {length} without a call ({setting} setting)."
    return ExperimentReason(code="too_few", text=text)


def wrong_sizes(sizes: Mapping[str, int], expected: Mapping[str, float]) -> ExperimentReason:
    arms = "; ".join(f"{arm} has {size:,} sessions for about {expected[arm]:,.0f}" for arm, size in sizes.items())
    return ExperimentReason(
        code="wrong_sizes",
        text=f"The arms' sizes contradict their shares: {arms}. Look for an arm that crashes or times out before its "
        "calls are recorded, or for wrong shares. Then start again under a new name, or report with --since.",
    )


def mixed_arms(mixed: int, of: int) -> ExperimentReason:
    return ExperimentReason(
        code="mixed_arms",
        text=f"{mixed:,} of {of:,} sessions were seen in two arms. Assign arms by session, and check that session ids "
        "are not reused and that every process has the same shares.",
    )


def some_mixed(mixed: int) -> ExperimentReason:
    sessions = (
        "1 session was seen in two arms, and is" if mixed == 1 else f"{mixed:,} sessions were seen in two arms, and are"
    )
    return ExperimentReason(code="mixed_arms", text=f"{sessions} left out.")


def many_arms(listed: int, unlisted: int) -> ExperimentReason:
    text = f"Only {listed} arms are compared with the control, which leaves out {unlisted:,}."
    return ExperimentReason(code="many_arms", text=text)


def unequal_calls(calls: float, control_calls: float) -> ExperimentReason:
    return ExperimentReason(
        code="unequal_calls",
        text=f"Its sessions have {calls:.1f} calls against the control's {control_calls:.1f}, so the effect is taken "
        "at equal turn. Check why they differ: users may be giving up, or an agent taking more steps.",
    )


def unequal_judging(share: float, control_share: float) -> ExperimentReason:
    return ExperimentReason(
        code="unequal_judging",
        text=f"{share:.0%} of the arm has a result, against {control_share:.0%} of the control, so the results may not "
        "be comparable. The interval is widened to allow for that. Judge every session, or a random sample.",
    )


def volunteered(share: float, of: str) -> ExperimentReason:
    return ExperimentReason(
        code="volunteered",
        text=f"Only {share:.0%} of {of} are rated. If those ratings are volunteered, a change in who rates can fake "
        "a gain or hide a loss; confirm it with checks or a random sample.",
    )
