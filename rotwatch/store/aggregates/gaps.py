"""What the report's advice and warnings need to know: kept and cut prompts, held-out calls and unmatched outcomes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Executable, and_, func, not_, or_, select

from rotwatch.core.clock import DAY, HOUR
from rotwatch.core.keys import PADDED_RUN_PREFIX
from rotwatch.core.server_limits import SAME_COUNT, shows_limit
from rotwatch.core.types import CONTROL
from rotwatch.store.aggregates.outcome_results import OWN_ID, named_by
from rotwatch.store.aggregates.scope import QueryScope
from rotwatch.store.aggregates.sql import Expression
from rotwatch.store.database import Store
from rotwatch.store.listing import within
from rotwatch.store.tables import calls, outcomes

# A call may still be on its way when its outcome arrives.
_GRACE = HOUR


def count_kept_prompts(scope: QueryScope) -> dict[int, int]:
    """By series, the calls that can be replayed."""
    query = select(calls.c.series, func.count()).where(*scope.conditions(), calls.c.kept_as == "whole")
    return {series: int(count) for series, count in scope.fetch(query.group_by(calls.c.series))}


def find_padded_replays(scope: QueryScope) -> set[int]:
    """The series that `replay --pad-to` made."""
    query = select(calls.c.series).where(*scope.conditions(), calls.c.trace_id.like(f"{PADDED_RUN_PREFIX}%"))
    return {series for (series,) in scope.fetch(query.distinct())} if scope.series else set()


class CutPrompts(NamedTuple):
    calls: int = 0
    most_tokens: int | None = None  # that the server kept of one


def read_cut_prompts(scope: QueryScope) -> dict[int, CutPrompts]:
    """By series, the prompts that a server cut short."""
    if not scope.series:
        return {}
    query = select(calls.c.series, func.count(), func.max(calls.c.prompt_cut_to))
    query = query.where(*scope.conditions(), calls.c.prompt_cut_to.is_not(None)).group_by(calls.c.series)
    return {series: CutPrompts(int(count), int(most)) for series, count, most in scope.fetch(query)}


def without_server_limits(scope: QueryScope, cut: Mapping[int, CutPrompts]) -> QueryScope:
    """Leaves out the calls at a server's limit, which a process stores as whole until it has seen a larger cut."""
    tokens = func.coalesce(calls.c.input_tokens, 0)
    near = {
        series: and_(
            calls.c.series == series, tokens.between(round(most * (1 - SAME_COUNT)), round(most * (1 + SAME_COUNT)))
        )
        for series, prompts in cut.items()
        if (most := prompts.most_tokens)
    }
    if not near:
        return scope
    query = select(calls.c.series, func.count()).where(*scope.only(near).conditions(), or_(*near.values()))
    at_limits = [
        near[series]
        for series, whole in scope.fetch(query.group_by(calls.c.series))
        if shows_limit(cut[series].calls, cut[series].calls + int(whole))
    ]
    return scope.where(not_(or_(*at_limits))) if at_limits else scope


def count_held_out(scope: QueryScope) -> dict[int, dict[int, int]]:
    """By series and length bin, the calls that were sent over their budget because they are a holdout's control."""
    is_control = calls.c.arms.contains(f':"{CONTROL}"')
    keys = calls.c.series, calls.c.length_bin
    query = select(*keys, func.count()).where(*scope.conditions(), calls.c.input_tokens > calls.c.budget_tokens)
    found: dict[int, dict[int, int]] = {}
    for series, index, count in scope.fetch(query.where(is_control).group_by(*keys)):
        found.setdefault(series, {})[index] = int(count)
    return found


def count_unmatched_outcomes(store: Store, since: int | None, until: int | None, now_us: int) -> Counter[str]:
    """By name. No index holds most kinds of target, so each kind takes a pass over the calls."""
    in_time = within(outcomes.c.time_us, since, min(until or now_us, now_us - _GRACE))
    found: Counter[str] = Counter()
    with store.read() as connection:
        for kind in connection.scalars(select(outcomes.c.target_kind).where(*in_time).distinct()).all():
            # Most outcomes follow their calls closely, and then the older calls need not be read.
            if since is None or connection.execute(_unmatched(store.kind, kind, in_time, since - DAY)).first():
                found.update({name: int(n) for name, n in connection.execute(_unmatched(store.kind, kind, in_time))})
    return found


def _unmatched(engine: str, kind: str, in_time: Sequence[Expression], calls_since: int | None = None) -> Executable:
    conditions = [*in_time, outcomes.c.target_kind == kind]
    targets = select(outcomes.c.target).where(*conditions).correlate(None)
    for join in (OWN_ID, kind) if kind == "call_id" else (kind,):
        named = named_by(engine, join)
        recent = [] if join == OWN_ID else within(calls.c.time_us, calls_since, None)
        conditions.append(outcomes.c.target.not_in(select(named).where(named.in_(targets), *recent)))
    return select(outcomes.c.name, func.count()).where(*conditions).group_by(outcomes.c.name)
