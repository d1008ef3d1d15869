"""What to do next. Each piece of advice names the evidence that it follows from.

An observed fall is an association, so its first advice is to test it. An experiment's result outranks it.
"""

import shlex
from collections.abc import Iterator, Sequence

from rotwatch.analysis.findings import speaks_for_limit
from rotwatch.core.text import round_limit, short_limit, short_tokens
from rotwatch.report import snippets
from rotwatch.report.model import Advice, AdviceCode, Group, Trimming, is_vague, limit_of
from rotwatch.report.trimming import SETTLED

_DECLINING_VERDICTS = ("rot", "declining")
_AT_ANY_LENGTH = ("move_key_facts", "start_afresh")
_SHORTENING = ("compact_history", "retrieve_fewer", "start_afresh")
_LARGE_PART = 0.4
_MUCH_REPEATED = 0.25
_MANY_TOOLS, _FEW_USED = 8, 1 / 3
_MIN_CALLS, _MIN_SHARE = 3, 0.005
_CLEARLY_LONGER = 1.5
_PADDING_GROWTH = 4
_MIN_TO_REPLAY, _MIN_TO_JUDGE = 30, 200


def advise(group: Group, same_site: Sequence[Group]) -> list[Advice]:
    remedies, evidence = [*_on_prompts(group), *_on_symptoms(group)], list(_on_evidence(group))
    if group["verdict"] == "steady":
        remedies = [item for item in remedies if item["code"] in _AT_ANY_LENGTH]
    length = list(_on_length(group, same_site))
    if any(item["code"] == "stop_trimming" for item in length):
        remedies = [item for item in remedies if item["code"] not in _SHORTENING]
    # While length is not known to do harm, finding out comes before any remedy.
    unsettled = group["verdict"] not in _DECLINING_VERDICTS
    advice = [*length, *(evidence + remedies if unsettled else remedies + evidence)]
    if any(item["code"] == "see_outcome" for item in advice):
        advice = [item for item in advice if item["code"] != "no_trim"]
        advice.sort(
            key=lambda item: (item["code"] != "test_it" or item not in length[:1], item["code"] != "see_outcome")
        )
    # Two findings may lead to the same command.
    return [item for at, item in enumerate(advice) if not _repeats(item, advice[:at])]


def _repeats(item: Advice, earlier: Sequence[Advice]) -> bool:
    return item["snippet"] is not None and any(other["snippet"] == item["snippet"] for other in earlier)


def _advice(code: AdviceCode, text: str, snippet: str | None = None) -> Advice:
    return Advice(code=code, text=text, snippet=snippet)


def _falls(group: Group) -> bool:
    return group["verdict"] in _DECLINING_VERDICTS or group["cause_open"]


def _on_length(group: Group, same_site: Sequence[Group]) -> Iterator[Advice]:
    trimming, tested = group["trimming"], group["tested"]
    if trimming and trimming["verdict"] in SETTLED:
        yield _on_trimming(group, trimming)
        if trimming["verdict"] != "worse" or speaks_for_limit(trimming["budget"], limit_of(group)):
            return
    if tested and _falls(group):
        limit = short_limit(tested["tokens"])
        if tested["falls"]:
            text = f"Keep prompts under {limit} tokens: an experiment here showed that longer ones cause failures."
            yield _advice("keep_limit" if group["contained"] else "trim", text, snippets.budget(group))
            yield from _route(group, same_site)
        else:
            text = f"Do not trim below {limit} tokens: an experiment here found no fall up to there."
            yield _advice("no_trim", f"{text} Look for what else sets the long calls apart.")
    elif _falls(group):
        tests = [] if group["evidence"] == "experiment" else list(_tests(group))
        yield from (*tests[:1], *_on_limit(group), *_route(group, same_site), *tests[1:])
    elif group["verdict"] == "steady" and group["basis"] != "symptoms":
        limit = short_limit(group["holds_to"] or 0)
        yield _advice("no_trim", f"Nothing to do about length while prompts stay under {limit} tokens.")


def _on_trimming(group: Group, trimming: Trimming) -> Advice:
    to = f" to {short_limit(trimming['budget'])} tokens" if trimming["budget"] else ""
    act = "routing long prompts" if trimming["experiment"].startswith("route:") else f"trimming{to}"
    shown = f'the experiment "{trimming["experiment"]}" showed that it'
    if trimming["verdict"] == "better":
        return _advice("trim", f"Keep {act}: {shown} helps. A small holdout keeps that measured.")
    if trimming["verdict"] == "no_worse":
        return _advice("keep_limit", f"Keep {act} if the saving is worth it: {shown} does little or no harm.")
    text = f"Stop {act}: {shown} hurts."
    if speaks_for_limit(trimming["budget"], limit_of(group)):
        text += " `rotwatch.budget` has given way; remove any budget that your code states."
    return _advice("stop_trimming", text)


def _tests(group: Group) -> Iterator[Advice]:
    """The experiments that this series allows, the quickest first."""
    trimming = group["trimming"]
    if trimming and trimming["verdict"] in ("running", "broken"):
        name = trimming["experiment"]
        running = f'Let the experiment "{name}" run: it will show whether the limit helps.'
        yield _advice("test_it", running if trimming["verdict"] == "running" else f'Repair the experiment "{name}".')
        return
    can_replay = _can_replay(group)
    # A holdout needs sessions to assign, a history to trim, and something better than symptoms to judge by.
    is_one_turn = (group["composition"]["overall"] or {}).get("last_turn", 0) >= 2 * _LARGE_PART
    can_hold_out = group["unit"] != "call" and group["basis"] != "symptoms" and not is_one_turn
    if can_replay:
        text = "Test whether length is the cause: replay your own short prompts, padded to these lengths."
        yield _advice("test_it", text + snippets.to_fill_in(group), snippets.replay(group))
    if can_hold_out:
        text = (
            "Test whether trimming helps: trim most sessions, and leave a random tenth whole. The report compares them."
        )
        yield _advice("test_it", text, snippets.holdout(group, _budget_to_test(group)))
    if not can_replay and not can_hold_out:
        text = "Test whether length alone harms this model, with a probe. Add --cases FILE to use your own task."
        yield _advice("test_it", text + snippets.to_fill_in(group), snippets.probe(group))


def _can_replay(group: Group) -> bool:
    """Padding needs prompts that are much shorter than the lengths to test."""
    bins, most = group["traffic"], snippets.longest_to_test(group) / _PADDING_GROWTH
    short = sum(item["calls"] for item in bins if item["high"] <= most)
    return group["kept_prompts"] * short >= _MIN_TO_REPLAY * max(1, sum(item["calls"] for item in bins))


def _budget_to_test(group: Group) -> int:
    window = group["window"]
    known = window["tokens"] if window and is_vague(window) else limit_of(group)
    return round_limit(known or group["reason"]["long_from"] or group["median_tokens"] or 1)


def _on_limit(group: Group) -> Iterator[Advice]:
    window, limit = group["window"], short_limit(limit_of(group) or 0)
    is_proven = group["evidence"] == "experiment"
    if window and is_vague(window):
        high = short_tokens(window["high"] or 0)
        if is_proven:
            text = f"Probe more lengths between {limit} and {high} tokens, with --lengths, to place the window."
            yield _advice("run_probe", text)
        text = f"Until then, stay well under {high} tokens. How far under, the data do not say."
        yield _advice("keep_limit" if group["contained"] else "trim", text)
    elif group["contained"]:
        text = f"Keep the limit of {limit} tokens: no newer evidence says that longer prompts are safe."
        yield _advice("keep_limit", text, snippets.budget(group))
    elif window:
        text = f"Keep prompts under {limit} tokens, the longest known to be fine."
        if not is_proven:
            text = (
                f"If you cannot wait, keep prompts under {limit} tokens. Trimming can also remove what a reply needs."
            )
        yield _advice("trim", text, snippets.budget(group))
    elif group["verdict"] == "declining" and group["holds_to"] and group["basis"] != "symptoms":
        yield _advice("no_trim", f"No hard limit is needed up to {limit} tokens.")


def _route(group: Group, same_site: Sequence[Group]) -> Iterator[Advice]:
    # Symptoms cannot show that another model holds up.
    if (window := group["window"]) is None or group["basis"] == "symptoms":
        return
    reach = (window["high"] or 0) if is_vague(window) else window["tokens"]
    # A model that holds up longer is no better if it starts out worse.
    alternatives = [
        other
        for other in same_site
        if all(other[key] == group[key] for key in ("source", "basis", "outcome", "whole_run"))
        and (other["holds_to"] or 0) >= _CLEARLY_LONGER * reach
        and (other["baseline"] or 0) >= ((group["baseline"] or 0) + (group["line"] or 0)) / 2
    ]
    if best := max(alternatives, key=lambda other: (other["holds_to"], other["model"]), default=None):
        verb = "Send" if group["evidence"] == "experiment" else "Try sending"
        limit = short_limit(best["holds_to"] or 0)
        text = f"{verb} longer prompts, up to {limit} tokens, to {best['model']}, which holds that far here."
        yield _advice("route", text, snippets.route(group, best["model"]))


def _on_prompts(group: Group) -> Iterator[Advice]:
    # What fills a probe's prompts is its own filler.
    declines = group["verdict"] in _DECLINING_VERDICTS and group["source"] != "probe" and not group["contained"]
    which = "prompts past the window" if group["composition"]["past_window"] else "the prompts"
    parts = group["composition"]["past_window"] or group["composition"]["overall"] or {}
    hard = group["difficulty"]["past_window"] or group["difficulty"]["overall"]
    if declines and (share := parts.get("history", 0)) >= _LARGE_PART:
        yield _advice("compact_history", f"Compact the history: it fills {share:.0%} of {which}.")
    if why := _why_retrieve_fewer(group, parts if declines else {}, hard if declines else {}, which):
        yield _advice("retrieve_fewer", f"Retrieve fewer passages and rerank them: {why}.")
    elif declines and (share := parts.get("last_turn", 0)) >= 2 * _LARGE_PART:
        text = f"Split the input, or keep only its best passages: the last turn fills {share:.0%} of {which}."
        yield _advice("retrieve_fewer", text)
    if declines and (share := hard.get("repeated_share", 0)) >= _MUCH_REPEATED:
        yield _advice("deduplicate", f"Remove repeated text: it makes up {share:.0%} of {which}.")
    offered, used = hard.get("tools_offered", 0), hard.get("tools_used", 0)
    if declines and offered >= _MANY_TOOLS and used <= _FEW_USED * offered:
        yield _advice(
            "offer_fewer_tools", f"Offer fewer tools: {offered:.0f} are offered and {used:.1f} used, on average."
        )
    if zone := group["weakest_position"]:
        target = {"middle": "the start or the end", "start": "the end", "end": "the start"}[zone]
        where = {"middle": "in the middle", "start": "early", "end": "late"}[zone]
        yield _advice(
            "move_key_facts", f"Move key facts to {target} of the prompt: those that sit {where} are missed most."
        )


def _why_retrieve_fewer(group: Group, parts: dict[str, float], hard: dict[str, float], which: str) -> str | None:
    if calls := _flagged(group, "misattributed_value"):
        return f"{calls:,} replies took a distractor's value"
    if (share := parts.get("tool_results", 0)) >= _LARGE_PART:
        return f"tool results fill {share:.0%} of {which}"
    if (clashes := hard.get("clashing_values", 0)) >= 1:
        return f"{which} give clashing values for {clashes:.1f} keys, on average"
    return None


def _on_symptoms(group: Group) -> Iterator[Advice]:
    if calls := _flagged(group, "broken_rule"):
        rule = next((f", most often {row['name']}" for row in group["dropped"] if row["kind"] == "rule"), "")
        yield _advice("repeat_rules", f"Repeat the rules at the end of the prompt: {calls:,} replies broke one{rule}.")
    elif calls := _flagged(group, "format_drift"):
        yield _advice("repeat_rules", f"Repeat the format at the end of the prompt: {calls:,} replies dropped it.")
    for flag, what in (
        ("repeated_action", "repeated an action that had failed"),
        ("poisoned", "built on an invented value"),
    ):
        if calls := _flagged(group, flag):
            yield _advice(
                "start_afresh", f"Start afresh from a summary when a session is stuck: {calls:,} calls {what}."
            )
            break


def _flagged(group: Group, flag: str) -> int:
    """How many calls have the flag, or 0 if they are too few to act on."""
    row = next((row for row in group["flag_counts"] if row["flag"] == flag), None)
    return row["calls"] if row and row["calls"] >= _MIN_CALLS and row["share"] >= _MIN_SHARE else 0


def _on_evidence(group: Group) -> Iterator[Advice]:
    code = group["reason"]["code"]
    for outcome in group["outcomes"]:
        if outcome["verdict"] == "rot" and group["verdict"] != "rot":
            text = f'Look at "{outcome["name"]}": judged by that alone, longer prompts go with more failures.'
            yield _advice("see_outcome", text, f"rotwatch report --outcome={shlex.quote(outcome['name'])}")
        if outcome["unmarked"]:
            text = f'Set a pass mark for "{outcome["name"]}": {outcome["unmarked"]:,} calls have only a value.'
            yield _advice("set_pass_mark", text, f"outcomes.{snippets.quoted(outcome['name'])}.pass_at_least = 0.5")
    lacks_sizes = code in ("no_sizes", "many_unsized") or group["unsized_calls"] == group["calls"]
    if lacks_sizes and 2 * group["cut_prompt_calls"] <= group["unsized_calls"]:
        text = f"Let rotwatch see the prompt or the token usage: {group['unsized_calls']:,} calls have no size."
        yield _advice("record_sizes", text, "client = rotwatch.wrap(client)")
    if group["basis"] in (None, "symptoms"):
        yield from _without_labels(group)
    elif code == "too_few" and group["source"] == "probe":
        yield _advice("collect_more", "Run more trials, with --samples.")
    elif code == "too_few":
        text = "Keep recording. A probe would answer sooner."
        yield _advice("collect_more", text + snippets.to_fill_in(group), snippets.probe(group))
    if group["source"] == "probe":
        return
    if group["verdict"] == "confounded" and not group["tested"]:
        text = "Do not trim on this evidence. A probe sets the length on purpose, and so can settle it."
        yield _advice("run_probe", text + snippets.to_fill_in(group), snippets.probe(group))
    elif code == "narrow_range":
        text = "Probe the lengths that traffic does not reach."
        yield _advice("run_probe", text + snippets.to_fill_in(group), snippets.probe(group))


def _without_labels(group: Group) -> Iterator[Advice]:
    """The ways to a verdict, the shortest first."""
    kept, fill_in = group["kept_prompts"], snippets.to_fill_in(group)
    if group["source"] == "traffic" and not group["tested"]:
        if _can_replay(group):
            text = "For a verdict with no labels, replay your own short prompts, padded to be long."
            yield _advice("run_replay", text + fill_in, snippets.replay(group))
        else:
            why = "too few short prompts are kept to replay" if kept else "no prompt is kept to replay"
            text = f"For a verdict on the model today, run a probe: it needs no labels, and {why}."
            yield _advice("run_probe", text + fill_in, snippets.probe(group))
        # A judge can only show a fall where the traffic has both short and long prompts.
        if kept >= _MIN_TO_JUDGE and len(group["traffic"]) > 2:
            text = "Or have a model grade a sample of the stored replies, then run the report again."
            yield _advice("run_judge", text, snippets.judge(group))
        elif not kept and group["unscored_calls"] < group["calls"]:
            text = (
                "To test your own task, give `rotwatch replay` a file of calls with their text. "
                "Or keep some text from now on, by setting this where calls are recorded."
            )
            yield _advice("keep_text", text, snippets.KEEP_TEXT)
    yield _advice("record_outcomes", "Record whether each call went well.", snippets.RECORD_OUTCOME)
