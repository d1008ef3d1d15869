"""Simulated traffic whose truth is known, for error_rates.py.

A scenario takes a random generator and the true window, which those without rot ignore, and returns one series' calls.
A call is a dict of `Call`'s fields, where `session` is a number, `day` says when it was made, and `outcomes` holds
results by name.
"""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

Rng = random.Random
Rows = list[dict[str, Any]]
Rate = Callable[[float], float]
Scenario = Callable[[Rng, float], Rows]
DAYS = 21


def even(rng: Rng) -> float:
    return 2 ** rng.uniform(9, 17)


def skewed(rng: Rng) -> float:
    return 2 ** rng.gauss(12, 1.6)


def calls(rng: Rng, count: int, rate: Rate, length: Callable[[Rng], float] = even) -> Rows:
    return [{"input_tokens": round(n), "correct": rng.random() < rate(n)} for n in (length(rng) for _ in range(count))]


def session(rng: Rng, name: int, first: float, turns: int, growth: float, rate: Rate) -> Rows:
    sizes = [first * growth ** (turn / max(1, turns - 1)) for turn in range(turns)]
    return [{"session": name, "input_tokens": round(n), "correct": rng.random() < rate(n)} for n in sizes]


def level(rate: float) -> Rate:
    return lambda _: rate


def alike_sessions(rng: Rng, count: int, turns: Callable[[], int], rate: Callable[[], float]) -> Rows:
    return [row for s in range(count) for row in session(rng, s, 2 ** rng.uniform(9, 15), turns(), 4, level(rate()))]


def hard_sessions(rng: Rng, count: int, turns: int, growth: float, extra: Rate = lambda _: 1.0) -> Rows:
    rows = []
    for name in range(count):
        hardness = rng.random()
        first = 2 ** (9 + 4 * hardness + rng.random())
        rows += session(rng, name, first, turns, growth, lambda n, h=hardness: (0.97 - 0.4 * h) * extra(n))
    return rows


def short_sessions(rng: Rng, rate: Rate) -> Rows:
    return [row for name in range(300) for row in session(rng, name, even(rng), 4, 1.5, rate)]


def with_idle_tags(rng: Rng, rows: Rows) -> Rows:
    for index, row in enumerate(rows):
        idle = {f"tag{size}": str(rng.randrange(size)) for size in (2, 3, 5, 10, 40, 200)}
        row["tags"] = row.get("tags", {}) | idle | {"ticket": str(index)}
    return rows


def tasks(rng: Rng, kinds: int, spread: float) -> Rows:
    rows = []
    for _ in range(1500):
        kind = rng.randrange(kinds)
        hardness = kind / (kinds - 1)
        size = 2 ** (9 + 4 * hardness + spread * rng.random())
        passed = rng.random() < 0.95 - 0.35 * hardness
        rows.append({"input_tokens": round(size), "correct": passed, "tags": {"task": str(kind)}})
    return rows


def runs(rng: Rng) -> Rows:
    """Runs that fail take more calls, and the result lands on the last one."""
    rows = []
    for name in range(300):
        passed = rng.random() < 0.75
        turns = rng.randint(3, 10) + (0 if passed else rng.randint(0, 15))
        first = 2 ** rng.uniform(10, 12)
        rows += [{"session": name, "input_tokens": round(first * (1 + turn))} for turn in range(turns)]
        rows[-1]["correct"] = passed
    return rows


def complaints(rng: Rng, rows: Rows) -> Rows:
    """A fifth of the failures draw one."""
    return [row | {"correct": False if not row["correct"] and rng.random() < 0.2 else None} for row in rows]


def cliff(window: float, high: float = 0.93, low: float = 0.6) -> Rate:
    return lambda n: high if n < window else low


def slide(window: float) -> Rate:
    return lambda n: 0.93 * min(1, max(0.3, 0.9 - 0.08 * math.log2(n / window)))


def with_dip(rate: Rate) -> Rate:
    return lambda n: rate(n) - (0.06 if 1500 < n < 3000 else 0)


def bend(window: float) -> Rate:
    """A share of the best pass rate. It falls smoothly towards a half, and is 0.9 at the window."""
    return lambda n: 1 - 0.5 / (1 + 4 * (window / n) ** 2)


def chats(
    rng: Rng,
    count: int,
    rate: Callable[[float, int, Sequence[bool]], float],
    goes_on: Callable[[bool], float] = lambda _: 0.88,
    hard_are_long: bool = False,
) -> Rows:
    """About eight turns each, a median prompt of about 9k, and some chats harder than others.

    `rate` gets a call's length, its turn and the chat's results so far. `goes_on` gets the last result.
    """
    rows: Rows = []
    while len(rows) < count:
        name, day, hardness, results = len(rows), rng.uniform(0, DAYS), rng.random(), []
        scale = 2 ** (3 * hardness - 1.5) if hard_are_long else 1
        ease, size = 1 - (0.4 if hard_are_long else 0.12) * hardness, scale * 2 ** rng.gauss(11, 0.9)
        while len(results) < 50 and (not results or rng.random() < goes_on(results[-1])):
            results.append(rng.random() < ease * rate(size, len(results), results))
            rows.append({"session": name, "day": day, "input_tokens": round(size), "correct": results[-1]})
            size += scale * 2 ** rng.gauss(9.9, 1.4)
    return rows[:count]


def rotting_chats(rng: Rng, window: float, count: int, **options: Any) -> Rows:
    return chats(rng, count, lambda n, *_: 0.96 * bend(window)(n), **options)


def until_good(rng: Rng, window: float) -> Rows:
    """Such chats are short, so their prompts are scaled up to reach the window."""
    rows = chats(rng, 2000, lambda n, *_: 0.8 * cliff(window)(4 * n), lambda ok: 0 if ok else 0.9)
    return [row | {"input_tokens": 4 * row["input_tokens"]} for row in rows]


def harder_turns(rng: Rng, count: int, step: float) -> Rows:
    return chats(rng, count, lambda _, turn, __: 0.97 - step * min(turn, 20))


def release(rng: Rng, rows: Rows, keeps: float) -> Rows:
    """From some day on, prompts are three times as long, and a separate bug keeps only some of the passes."""
    start = rng.uniform(8, 14)
    for row in rows:
        if row.setdefault("day", rng.uniform(0, DAYS)) > start:
            row |= {"input_tokens": 3 * row["input_tokens"], "correct": row["correct"] and rng.random() < keeps}
    return rows


def rated(rng: Rng, rows: Rows, good: Callable[[float], float], bad: Callable[[float], float]) -> Rows:
    """`good` and `bad` give the chance of a rating from how long the prompt is, from 0 to 1."""
    for row in rows:
        load = min(1, max(0, math.log2(row["input_tokens"] / 3000) / 3))
        if rng.random() > (good if row["correct"] else bad)(load):
            row["correct"] = None
    return rows


def stuck(rng: Rng) -> Rows:
    """A run may get stuck at any step. From then on it fails more steps, and is slower to end."""
    rows = []
    for name in range(150):
        day, size, is_stuck = rng.uniform(0, DAYS), 2 ** rng.gauss(11.5, 0.5), False
        for _ in range(60):
            is_stuck = is_stuck or rng.random() < 0.035
            passed = rng.random() < (0.6 if is_stuck else 0.96)
            rows.append({"session": name, "day": day, "input_tokens": round(size), "correct": passed})
            size += 2 ** rng.gauss(9.5, 1.2) * (1 if passed else 2)
            if rng.random() < (0.05 if is_stuck else 0.13):
                break
    return rows


def hidden(rng: Rng, window: float) -> Rows:
    """Both tasks rot, but the easy one has the long prompts."""
    rows = []
    for task, best, centre in (("plan", 0.75, window / 5), ("extract", 0.98, window)):
        part = calls(rng, 1000, lambda n, b=best: b * bend(window)(n), lambda r, c=centre: c * 2 ** r.gauss(0, 0.9))
        rows += [row | {"tags": {"task": task}} for row in part]
    return rows


def untagged(rows: Rows) -> Rows:
    return [{key: value for key, value in row.items() if key != "tags"} for row in rows]


def harder_twice(rng: Rng) -> Rows:
    """Hard sessions start longer and later turns are harder, each by as much for each doubling of length."""
    rows = []
    for name in range(100):
        rows += session(rng, name, 2 ** rng.uniform(10, 14), 15, 8, lambda n: 1.4 - 0.045 * math.log2(n))
    return rows


def with_gap(rng: Rng, window: float) -> Rows:
    """40 short calls and 160 long ones, with a cliff somewhere in the two doublings between them."""
    end = window * 2 ** rng.uniform(0.1, 1.9)
    short = calls(rng, 40, level(0.85), lambda r: end / 2 ** r.uniform(2, 3.5))
    return short + calls(rng, 160, level(0.45), lambda r: end * 2 ** r.uniform(0, 3))


def judged(rng: Rng, rate: Rate, fails_good: float, passes_bad: float, audits: int = 300) -> Rows:
    """A judge rates 2,000 calls. Its two kinds of error grow from 1% at 4k tokens to the given rates at 64k."""
    rows = calls(rng, 2000, rate)
    for index, row in enumerate(rows):
        load, ok = min(1, max(0, math.log2(row["input_tokens"] / 4000) / 4)), row.pop("correct")
        errs = rng.random() < 0.01 + load * ((fails_good if ok else passes_bad) - 0.01)
        row["outcomes"] = {"judge": ok != errs} | ({"review": ok} if index < audits else {})
    return rows


NO_ROT: dict[str, Scenario] = {
    "1,000 calls": lambda rng, _: calls(rng, 1000, level(0.92)),
    "40 calls": lambda rng, _: calls(rng, 40, level(0.8)),
    "Rare failures (0.5%), skewed lengths": lambda rng, _: calls(rng, 2000, level(0.995), skewed),
    "Complaints only": lambda rng, _: complaints(rng, calls(rng, 2000, level(0.85))),
    "10 sessions, each good or bad throughout": lambda rng, _: alike_sessions(
        rng, 10, lambda: 40, lambda: rng.choice([0.95, 0.3])
    ),
    "60 sessions of very unequal size": lambda rng, _: alike_sessions(
        rng, 60, lambda: min(300, round(3 * rng.paretovariate(1))), lambda: rng.betavariate(2, 0.5)
    ),
    "Hard sessions are longer": lambda rng, _: hard_sessions(rng, 100, 20, 8),
    "The same, 25 sessions": lambda rng, _: hard_sessions(rng, 25, 20, 8),
    "The same, sessions that barely grow": lambda rng, _: hard_sessions(rng, 300, 4, 1.5),
    "Hard tasks are longer, among 7 idle tags": lambda rng, _: with_idle_tags(rng, tasks(rng, 2, 5)),
    "The same, 2 tasks with no length in common": lambda rng, _: tasks(rng, 2, 3),
    "Failing runs grow long; rated on the last call": lambda rng, _: runs(rng),
    "Chats, 1,000 calls": lambda rng, _: harder_turns(rng, 1000, 0),
    "Later turns are harder, 2,000 calls": lambda rng, _: harder_turns(rng, 2000, 0.02),
    "The same, half as much, 1,000 calls": lambda rng, _: harder_turns(rng, 1000, 0.01),
    "A bad release also lengthened the prompts": lambda rng, _: release(
        rng, calls(rng, 1500, level(0.93), skewed), 0.75
    ),
    "The same, and later turns are harder": lambda rng, _: release(rng, harder_turns(rng, 2000, 0.015), 0.8),
    "Stuck agents fail steps and run longer": lambda rng, _: stuck(rng),
    "Hard chats are longer, and users give up": lambda rng, _: chats(
        rng, 2000, lambda *_: 0.98, lambda ok: 0.88 if ok else 0.45, hard_are_long=True
    ),
    "Happy users stop rating long chats": lambda rng, _: rated(
        rng, harder_turns(rng, 3000, 0), lambda load: 0.4 - 0.3 * load, lambda _: 0.4
    ),
    "Unhappy users rate long chats more": lambda rng, _: rated(
        rng, harder_turns(rng, 3000, 0), lambda _: 0.3, lambda load: 0.3 + 0.6 * load
    ),
    "A judge errs more on long prompts; 300 audits": lambda rng, _: judged(rng, level(0.9), 0.25, 0.25),
}
# These give the very data that rot would.
ONLY_AN_EXPERIMENT: dict[str, Scenario] = {
    "Hard tasks are longer, and no tag says so": lambda rng, _: untagged(tasks(rng, 12, 4)),
    "Hard sessions are longer, and do not grow at all": lambda rng, _: hard_sessions(rng, 300, 4, 1),
    "Hard sessions are longer, and later turns harder by as much": lambda rng, _: harder_twice(rng),
    "Hard chats are longer, and users stop at the first good answer": lambda rng, _: chats(
        rng, 2000, lambda *_: 0.8, lambda ok: 0 if ok else 0.9, hard_are_long=True
    ),
}
ROT: dict[str, Scenario] = {
    "Cliff, 1,000 calls": lambda rng, window: calls(rng, 1000, cliff(window)),
    "Cliff, 200 calls": lambda rng, window: calls(rng, 200, cliff(window)),
    "Cliff after a shallow dip": lambda rng, window: calls(rng, 2000, with_dip(cliff(window))),
    "Late cliff, skewed lengths": lambda rng, window: calls(rng, 2000, cliff(window), skewed),
    "Cliff from 99.5% to 80%": lambda rng, window: calls(rng, 1000, cliff(window, 0.995, 0.8)),
    "Cliff seen through complaints": lambda rng, window: complaints(rng, calls(rng, 2000, cliff(window))),
    "Slide, 2,000 calls": lambda rng, window: calls(rng, 2000, slide(window)),
    "Slide within 20 sessions": lambda rng, window: [
        row for name in range(20) for row in session(rng, name, 2 ** rng.uniform(9, 11), 40, 64, slide(window))
    ],
    "Cliff, and hard sessions are longer": lambda rng, window: hard_sessions(rng, 100, 20, 16, cliff(window, 1, 0.6)),
    "Slide, and hard sessions are longer": lambda rng, window: hard_sessions(rng, 100, 20, 16, slide(window)),
    "Cliff, sessions that barely grow": lambda rng, window: short_sessions(rng, cliff(window)),
    "Slide, sessions that barely grow": lambda rng, window: short_sessions(rng, slide(window)),
    "Cliff inside a gap in length, 200 calls": with_gap,
    "Chats, 1,000 calls": lambda rng, window: rotting_chats(rng, window, 1000),
    "Chats, 3,000 calls": lambda rng, window: rotting_chats(rng, window, 3000),
    "The same, a third of them rated": lambda rng, window: rated(
        rng, rotting_chats(rng, window, 3000), lambda _: 1 / 3, lambda _: 1 / 3
    ),
    "The same, where users go on until it goes well": lambda rng, window: rotting_chats(
        rng, window, 3000, goes_on=lambda ok: 0.8 if ok else 0.97
    ),
    "Cliff, where users stop at the first good answer": until_good,
    "An easy, tagged task has the long prompts": hidden,
    "Cliff under a lenient judge; 300 audits": lambda rng, window: judged(rng, cliff(window), 0.01, 0.8),
}
# The report must first see that these outcomes are events, or judge whole runs.
THROUGH_STORE = ("Complaints only", "Failing runs grow long; rated on the last call", "Cliff seen through complaints")


def flagged(rng: Rng, effect: float) -> Rows:
    """Five flags and the failures all grow with length. Only the first flag can have an effect."""
    rows = []
    for row in calls(rng, 1500, level(1)):
        load = (math.log2(row["input_tokens"]) - 9) / 8
        flags = tuple(f"flag{index}" for index in range(5) if rng.random() < 0.02 + 0.3 * load**2)
        risk = (0.03 + 0.25 * load**2) * (effect if "flag0" in flags else 1)
        rows.append(row | {"flags": flags, "scored": True, "correct": rng.random() > risk})
    return rows
