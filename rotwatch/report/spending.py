"""Each series' tokens and cost, and how much of that lies past its window."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

import numpy as np

from rotwatch.analysis.cells import Array, Lengths
from rotwatch.core.clock import from_datetime, iso
from rotwatch.core.keys import series_key
from rotwatch.prices import CostSource, Tariff, Tier
from rotwatch.report.model import Report
from rotwatch.report.spending_model import ModelPrices, PriceTier, Spending, SpentPastWindow
from rotwatch.settings.model import Settings
from rotwatch.settings.prices import Price
from rotwatch.store.aggregates.scope import QueryScope
from rotwatch.store.aggregates.spending import Usage, read_usage
from rotwatch.store.aggregates.traffic import SeriesSummary
from rotwatch.store.aggregates.trials import BINS, UNSIZED
from rotwatch.store.prices import Tariffs, read_tariffs

_COUNTS = Usage._fields.index("input_tokens")  # the fields before it count calls


class SeriesUsage(NamedTuple):
    usage: Usage
    sampled: bool
    tariffs: Mapping[str, Tariff | None]  # by the model that served


def read_spending(
    scope: QueryScope, traffic: Mapping[int, SeriesSummary], settings: Settings
) -> dict[int, SeriesUsage]:
    """The sums of a scope that is a sample are scaled up to `traffic`."""
    tariffs = read_tariffs(scope, settings)
    found = {}
    for series, usage in read_usage(scope, tariffs).items():
        in_bins = traffic[series].days.by("bin", BINS)
        sampled = bool(usage.calls.sum() < in_bins.sum())
        own = {model: tariff for (key, model), tariff in tariffs.items() if key == series}
        found[series] = SeriesUsage(_scaled_up(usage, in_bins) if sampled else usage, sampled, own)
    return found


def _scaled_up(sample: Usage, in_bins: Array) -> Usage:
    """How many calls each bin holds is known exactly. One that the sample missed goes by the nearest that it has."""
    seen = np.flatnonzero(sample.calls[:UNSIZED])
    nearest = np.arange(BINS)
    if seen.size:
        nearest[:UNSIZED] = seen[abs(nearest[:UNSIZED, None] - seen).argmin(axis=1)]
    scaled = np.array(sample)[:, nearest] * in_bins / np.maximum(sample.calls[nearest], 1)
    typical = Lengths.nominal(BINS).typical
    scaled[_COUNTS:] *= typical / typical[nearest]
    return Usage(*scaled)


def describe_spending(found: SeriesUsage, past: Array | None = None) -> Spending:
    """`past` is the share of each length bin that lies past the window."""
    total = Usage(*(sums.sum() for sums in found.usage))
    sources: set[CostSource] = {tariff.source for tariff in found.tariffs.values() if tariff}
    if total.stated:
        sources.add("stated")
    return Spending(
        input_tokens=_whole(total.input_tokens) or None,
        output_tokens=_whole(total.output_tokens) or None,
        cached_tokens=_whole(total.cached_tokens) if total.with_cache else None,
        cost=_dollars(total.cost) if total.priced else None,
        priced_calls=_whole(total.priced),
        unpriced_calls=_whole(total.billed - total.priced),
        priced_without_output=_whole(total.without_output),
        priced_without_cache=_whole(total.without_cache),
        cost_sources=sorted(sources) if total.priced else [],
        sampled=found.sampled,
        past_window=None if past is None else _past_window(found.usage, past),
        prices=[_prices(model, found.tariffs[model]) for model in sorted(found.tariffs)],
    )


def _past_window(usage: Usage, past: Array) -> SpentPastWindow:
    is_known = usage.priced @ past > 0 or (usage.priced.any() and not usage.billed @ past)
    return SpentPastWindow(
        input_tokens=_whole(usage.input_tokens @ past),
        cost=_dollars(usage.cost @ past) if is_known else None,
        share=round(float(usage.cost @ past / usage.cost.sum()), 6) if is_known and usage.cost.any() else None,
    )


def _whole(total: Array) -> int:
    return round(float(total))


def _dollars(total: Array) -> float:
    """Engines add in different orders, so the last digits mean nothing. A small cost must not round to zero."""
    return float(f"{total:.9g}")


def _prices(model: str, tariff: Tariff | None) -> ModelPrices:
    tiers = [
        PriceTier(
            since=iso(since) if since else None,
            from_tokens=tokens,
            input=price.input,
            cached=price.cached,
            cache_write=price.cache_write,
            output=price.output,
        )
        for since, tokens, price in (tariff.tiers if tariff else ())
    ]
    return ModelPrices(model=model or None, source=tariff.source if tariff else None, tiers=tiers)


def tariffs_of(report: Report) -> Tariffs:
    """The prices that a report used, to be stored for the SQL views."""
    return {
        (series_key(group["source"], group["site"], group["model"]), used["model"] or ""): (
            Tariff(used["source"], tuple(_tiers(used))) if used["source"] else None
        )
        for group in report["groups"]
        for used in group["spending"]["prices"]
    }


def _tiers(used: ModelPrices) -> Iterator[Tier]:
    for tier in used["tiers"]:
        since_us = from_datetime(datetime.fromisoformat(tier["since"])) if tier["since"] else 0
        price = Price(tier["input"], tier["cached"], tier["cache_write"], tier["output"])
        yield Tier(since_us, tier["from_tokens"], price)
