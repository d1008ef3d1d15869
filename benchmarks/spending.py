"""What tokens and cost add to a large report, and how far its sampled cost is from the exact sum.

    python benchmarks/spending.py --calls 1000000

The calls are report_scale's, so simulated. Each session has its own share of cached tokens, and replies vary in size.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from report_scale import MODELS, SPAN, TURNS, simulated_session

import rotwatch
from rotwatch import settings
from rotwatch.core.clock import now_us
from rotwatch.core.types import Call, Record
from rotwatch.prices import find_tariff
from rotwatch.report.build import ReportOptions, build_report
from rotwatch.report.gathering import _SAMPLE_CALLS
from rotwatch.report.spending import read_spending
from rotwatch.store.aggregates.scope import QueryScope, list_series
from rotwatch.store.aggregates.spending import read_usage
from rotwatch.store.aggregates.traffic import Periods, read_traffic, sample_calls
from rotwatch.store.database import open_store
from rotwatch.store.prices import read_tariffs
from rotwatch.store.records import write_records


def records(calls: int) -> Iterator[Record]:
    rng, sessions, start = random.Random(1), calls // TURNS, now_us() - SPAN - 10**9
    for number in range(sessions):
        cached = rng.choice([0, rng.random(), 0.9])
        for record in simulated_session(rng, number, start + SPAN * number // sessions):
            if isinstance(record, Call):
                tokens = round((record.input_tokens or 0) * cached)
                record = replace(record, cached_tokens=tokens, output_tokens=round(rng.lognormvariate(5, 1)))
            yield record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    rotwatch.configure(models={model: {"price": {"input": 3, "cached": 0.3, "output": 15}} for model in MODELS})
    current, made = settings.current(), records(parser.parse_args().calls)
    with tempfile.TemporaryDirectory() as folder, open_store(f"sqlite:///{folder}/store.db") as store:
        while batch := list(islice(made, 20_000)):
            write_records(store, batch)
        scope = QueryScope.over(store, None, None).only(list_series(store))
        traffic = read_traffic(scope, Periods(0, 0))
        scope = scope.of_sizes({series: seen.calls for series, seen in traffic.items()})
        steps = {
            "the whole report": lambda: build_report(store, current, ReportOptions.default(now_us())),
            "of which tokens and cost": lambda: read_spending(
                sample_calls(scope, traffic, _SAMPLE_CALLS), traffic, current
            ),
            "summing every call instead": lambda: read_usage(scope, read_tariffs(scope, current)),
            "loading the price list": lambda: find_tariff(current, "gpt-4o", None, None),
        }
        results = []
        for name, step in steps.items():
            started = time.process_time()
            results.append(step())
            print(f"{name}: {time.process_time() - started:.2f} CPU seconds")
        _, sampled, exact, _ = results
        errors = sorted(sampled[series].usage.cost.sum() / exact[series].cost.sum() - 1 for series in traffic)
        print("each series' sampled cost is off by", ", ".join(f"{error:+.1%}" for error in errors))


if __name__ == "__main__":
    main()
