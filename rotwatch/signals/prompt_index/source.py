"""Finds a reply's source: the few stretches of the prompt that it draws on.

Any long prompt holds most words and small numbers somewhere, so a reply that is held against all of it looks better the
longer the prompt is. The size of a source depends on the reply alone.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, pairwise
from math import log

from rotwatch.core.pacing import yield_gil
from rotwatch.signals.cache import lazy
from rotwatch.signals.prompt_index import Block, PromptChunk, PromptIndex
from rotwatch.signals.text.words import FUNCTION_WORDS

Word = bytes
Pair = tuple[Word, Word]

_FUNCTION_WORDS = frozenset(word.encode() for word in FUNCTION_WORDS)
_BLOCKS_PER_YIELD = 64
_MIN_STRETCHES, _MAX_STRETCHES = 4, 16
_WORDS_PER_STRETCH = 25  # of the reply
_CANDIDATES_PER_STRETCH = 2
_FIRST_CANDIDATES = 3
_NEAR_BLOCKS = 4
# What a stretch must explain, where 1 is a pair of words that no other block has. Less is found by chance in any long
# text; asking for more would miss sources that lie apart. benchmarks/signal_rates.py measures both.
_MIN_GAIN, _MIN_GAIN_NEARBY = 0.95, 0.5
_FUNCTION_PAIR_GAIN = 0.25
_CHARACTER_PAIR_GAIN = 0.4  # in scripts without spaces, a pair is at most one word
_FEW_BLOCKS = 20


def encoded(words: Iterable[str]) -> list[Word]:
    return " ".join(words).encode().split()


class Source:
    """Some blocks of the prompt, read as one text."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks

    def __contains__(self, word: str) -> bool:
        return word.encode() in self.words

    def holds(self, flat: str) -> bool:
        """Whether these words, with a space around each, stand together in it."""
        words = flat.encode().split()
        return self.words.issuperset(words) and (len(words) == 1 or flat in self._flat)

    def lacking(self, words: Iterable[str]) -> set[str]:
        return set(map(bytes.decode, set(encoded(words)) - self.words))

    @lazy
    def given(self) -> "Source":
        """Without what the model itself wrote."""
        return Source([block for block in self.blocks if block.chunk.role != "assistant"])

    @lazy
    def words(self) -> set[Word]:
        return set(chain.from_iterable(block.words for block in self.blocks))

    @lazy
    def pairs(self) -> set[Pair]:
        yield_gil()
        return set(pairwise(chain.from_iterable(block.words for block in self.blocks)))

    @lazy
    def _flat(self) -> str:
        return f" {b' '.join(chain.from_iterable(block.words for block in self.blocks)).decode()} "

    @lazy
    def chunks(self) -> list[PromptChunk]:
        """The same text with its punctuation, for reading numbers and times."""
        return [block.excerpt for block in self.blocks]


class SourceFinder:
    """Knows which of some words, those of the reply and the question, each block of the prompt holds."""

    def __init__(self, prompt: PromptIndex, words: Set[Word], character_pairs: Set[Pair]) -> None:
        self._blocks = prompt.blocks
        self._character_pairs = character_pairs
        self._held: list[set[Word | Pair]] = []
        self._blocks_holding: Counter[Word | Pair] = Counter()
        wanted: set[Word | Pair] = {*(words - _FUNCTION_WORDS), *character_pairs}
        for start in range(0, len(self._blocks), _BLOCKS_PER_YIELD):
            held = [wanted.intersection(block.words) for block in self._blocks[start : start + _BLOCKS_PER_YIELD]]
            if character_pairs:
                for terms, block in zip(held, self._blocks[start : start + _BLOCKS_PER_YIELD], strict=True):
                    terms.update(wanted.intersection(pairwise(block.words)))
            self._held += held
            self._blocks_holding.update(chain.from_iterable(held))
            yield_gil()

    def source_of(self, sequence: Sequence[Word]) -> Source:
        """Takes stretches of three blocks, each around the block that explains most of the word pairs still left."""
        most = min(_MIN_STRETCHES + len(sequence) // _WORDS_PER_STRETCH, _MAX_STRETCHES)
        left = set(pairwise(sequence))
        candidates = self._ranked({*sequence, *self._character_pairs})[: most * _CANDIDATES_PER_STRETCH]
        pair_gains = self._gains_of(left)
        held: dict[int, set[Pair]] = {}
        chosen: set[int] = set()
        near: set[int] = set()

        def gain_of(index: int) -> float:
            held[index] = held[index] & left if index in held else self._pairs_in(index, left)
            # Rounded, since a set's order changes from run to run and must not decide a tie.
            return round(sum(map(pair_gains.__getitem__, held[index])), 6)

        # The best match is taken however little it explains, and it is among the first few.
        gains = {index: gain_of(index) for index in candidates[:_FIRST_CANDIDATES]}
        while gains and most:
            best = max(gains, key=gains.__getitem__)
            stretch = self._around(best, 1)
            chosen.update(stretch)
            near.update(self._around(best, _NEAR_BLOCKS))
            left = left.difference(pairwise(chain.from_iterable(self._blocks[index].words for index in stretch)))
            terms = {*chain.from_iterable(left), *left}
            others = dict.fromkeys(index for index in (*candidates, *sorted(near)) if index not in chosen)
            gains = {index: gain_of(index) for index in others if not self._held[index].isdisjoint(terms)}
            gains = {i: gain for i, gain in gains.items() if gain >= (_MIN_GAIN_NEARBY if i in near else _MIN_GAIN)}
            candidates, most = list(gains), most - 1
        return Source([self._blocks[index] for index in sorted(chosen)])

    def blocks_about(self, words: Set[Word], most: int) -> list[Block]:
        """The block that best matches the words, then the best for the words that it lacks, and so on."""
        left: set[Word | Pair] = set(words)
        found: list[Block] = []
        for _ in range(most):
            # One word alone stands somewhere by chance.
            telling = (index for index in self._ranked(left) if not found or len(self._held[index] & left) > 1)
            if (index := next(telling, None)) is None:
                break
            found.append(self._blocks[index])
            left -= self._held[index]
        return found

    def blocks_with(self, words: Set[Word]) -> Iterator[Block]:
        """Each block that holds any of the words."""
        for index, held in enumerate(self._held):
            if not held.isdisjoint(words):
                yield self._blocks[index]
            if not index % _BLOCKS_PER_YIELD:
                yield_gil()

    def _around(self, index: int, reach: int) -> range:
        return range(max(index - reach, 0), min(index + reach + 1, len(self._blocks)))

    def _pairs_in(self, index: int, pairs: set[Pair]) -> set[Pair]:
        yield_gil()
        return pairs.intersection(pairwise(self._blocks[index].words))

    def _gains_of(self, pairs: set[Pair]) -> dict[Pair, float]:
        """The more blocks hold a pair's words, the less it shows that a block is a source."""
        scale = log(max(len(self._blocks), _FEW_BLOCKS))
        by_count = {count: (1 - log(count) / scale) ** 2 for count in set(self._blocks_holding.values())}
        rarity = {term: by_count[count] for term, count in self._blocks_holding.items()}.get
        gains = {}
        for pair in pairs:
            first, second = rarity(pair[0]), rarity(pair[1])
            if first is None or second is None:
                gains[pair] = _FUNCTION_PAIR_GAIN * (first or second or 0)
            else:
                gains[pair] = first if first > second else second
        yield_gil()
        return gains | {pair: _CHARACTER_PAIR_GAIN * rarity(pair, 0) for pair in self._character_pairs}

    def _ranked(self, terms: Set[Word | Pair]) -> list[int]:
        """The blocks that hold any of the terms, best first. A term counts for less the more blocks hold it."""
        weights = {term: 2**20 // count if term in terms else 0 for term, count in self._blocks_holding.items()}
        scores: list[int] = []
        for start in range(0, len(self._held), 4 * _BLOCKS_PER_YIELD):
            scores += [
                sum(map(weights.__getitem__, held)) for held in self._held[start : start + 4 * _BLOCKS_PER_YIELD]
            ]
            yield_gil()
        return sorted(filter(scores.__getitem__, range(len(scores))), key=scores.__getitem__, reverse=True)
