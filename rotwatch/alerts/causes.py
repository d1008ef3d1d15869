"""Tells longer prompts from a model that got worse."""

from collections.abc import Sequence
from dataclasses import dataclass

from rotwatch.alerts.evaluators import Rise
from rotwatch.alerts.wording import percent
from rotwatch.core.text import short_tokens
from rotwatch.settings import Settings
from rotwatch.store.alerts.counts import Profile, Stratum, Trait, count_strata, example_hits, profile_calls
from rotwatch.store.database import Store

LONGER, WORSE, NEW_MODEL = "longer_prompts", "worse_at_same_length", "model_changed"
ADVICE = {
    LONGER: "Find what grew, and undo it if it was not meant. Before you trim, test it: `rotwatch report` says how.",
    WORSE: "Read the calls below, and look for a change of prompt, tools, users or model at that time.",
    NEW_MODEL: "Pin the earlier model version if you can, and measure the new one with `rotwatch probe`.",
}
# A length that has become this much more common needs more than a few earlier units to speak for it.
_NEWLY_COMMON, _FEW_UNITS = 3, 30
_MOST_ASSUMED = 0.25  # of the expected rate, for it to be quoted


@dataclass(frozen=True, slots=True)
class CauseAnalysis:
    """One series before and during a rise."""

    rise: Rise
    strata_before: Sequence[Stratum]
    strata: Sequence[Stratum]
    before: Profile
    during: Profile
    call_ids: tuple[str, ...]

    @property
    def expected_rate(self) -> float:
        """The rate that today's lengths would have had before."""
        return sum(self._expected_parts())

    def _expected_parts(self) -> tuple[float, float]:
        """The part that earlier calls show, and the part assumed from today's, at lengths that used to be rare."""
        earlier = {stratum[:2]: stratum for stratum in self.strata_before}
        hits, assumed, units = 0.0, 0.0, max(sum(stratum.units for stratum in self.strata), 1)
        scale = sum(stratum.units for stratum in self.strata_before) / units
        for now in self.strata:
            if then := earlier.get(now[:2]):
                doubt = _FEW_UNITS if now.units * scale > _NEWLY_COMMON * then.units else 0
                hits += now.units * then.hits / (then.units + doubt)
                assumed += now.hits * doubt / (then.units + doubt)
            elif all(now[:2] > key for key in earlier) or (now.long and not any(long for _, long in earlier)):
                # Prompts were never this long, so their length is the first suspect.
                assumed += now.hits
            elif earlier:
                then = min(self.strata_before, key=lambda s: (s.long != now.long, abs(s.doubling - now.doubling)))
                hits += now.units * then.hits / then.units
        return hits / units, assumed / units

    @property
    def unit_name(self) -> str:
        kinds = self.during.unit_kinds
        return f"{min(kinds)}s" if len(kinds) == 1 else "units"

    @property
    def cause(self) -> str:
        """Whichever multiplied the rate more: the new lengths, or what happened at those lengths."""
        expected = self.expected_rate
        return LONGER if expected**2 > max(self.rise.baseline, 0.001) * self.rise.rate else WORSE

    @property
    def new_model(self) -> str | None:
        """A sentence, if a model that used to answer few of the calls now answers many."""
        before, during = self.before.models, self.during.models
        if not before or not during:
            return None
        gain = {
            name: n / sum(during.values()) - before.get(name, 0) / sum(before.values()) for name, n in during.items()
        }
        new, old = max(gain, key=gain.__getitem__), max(before, key=before.__getitem__)
        if gain[new] < 0.25 or new == old:
            return None
        return f"The model behind this name changed from {old} to {new}."

    @property
    def growth(self) -> str:
        before, during = self.before, self.during
        if not before.tokens or not during.tokens:
            return "Prompts are longer."
        if during.tokens < 1.1 * before.tokens:
            if before.threshold and during.threshold and during.threshold < 0.9 * before.threshold:
                return f"The threshold fell from {_from_to(before.threshold, during.threshold)} tokens."
            return "More of the prompts are long."
        sentence = f"Prompts grew from {_from_to(before.tokens, during.tokens)} tokens on average"
        grown = {part: mean - before.parts[part] for part, mean in during.parts.items() if part in before.parts}
        part = max(grown, key=grown.__getitem__, default=None)
        if part is None or grown[part] < (during.tokens - before.tokens) / 3:
            return f"{sentence}."
        return f"{sentence}, most in {part.replace('_', ' ')} ({_from_to(before.parts[part], during.parts[part])})."

    @property
    def explanation(self) -> str:
        shown, assumed = self._expected_parts()
        expected = f"At these lengths, earlier calls would have given {percent(shown + assumed)}."
        if assumed > _MOST_ASSUMED * (shown + assumed):
            expected = "Few earlier calls were this long, so they cannot tell length from another change at that time."
        if self.cause == LONGER:
            return " ".join(filter(None, (self.growth, expected, self.new_model)))
        return f"{self.new_model or 'Answers are worse at the same length.'} {expected}"

    @property
    def named_cause(self) -> str:
        return NEW_MODEL if self.cause == WORSE and self.new_model else self.cause


def examine(store: Store, settings: Settings, series: int, traits: tuple[Trait, Trait], rise: Rise) -> CauseAnalysis:
    return CauseAnalysis(
        rise,
        count_strata(store, settings, series, traits, rise.baseline_period, rise.skipped),
        count_strata(store, settings, series, traits, rise.period),
        profile_calls(store, series, rise.baseline_period),
        profile_calls(store, series, rise.period),
        example_hits(store, settings, series, traits[1], rise.period),
    )


def _from_to(before: float, after: float) -> str:
    return f"{short_tokens(before)} to {short_tokens(after)}"
