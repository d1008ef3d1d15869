"""What one span or log says of one LLM call."""

from dataclasses import dataclass
from functools import lru_cache

from rotwatch.core.keys import stable_id
from rotwatch.core.types import Status
from rotwatch.providers import Reply, read_ending
from rotwatch.spans.content import NO_CONTENT, Content
from rotwatch.spans.labels import NO_LABELS, Labels
from rotwatch.spans.telemetry import SpanKey

STORED = "(stored)"  # the observer of a row that was read back from the store
_SUFFIX_CHARS = 4


@lru_cache(maxsize=256)
def library_suffix(scope: str) -> str:
    """Ends a row's id. It is all that a stored row can tell of which library saw its call first."""
    return "-" + stable_id(scope)[:_SUFFIX_CHARS]


@dataclass(slots=True, kw_only=True)
class SpanObservation:
    id: str  # the row's, if this is the first observation of the call
    span: SpanKey | None  # None for a log
    parent: SpanKey | None  # for a log, the span that it was written in
    observer: str  # one observer sees a call once
    service: str | None
    start_us: int
    end_us: int
    labels: Labels = NO_LABELS

    model: str | None = None
    request_model: str | None = None
    provider: str | None = None
    response_id: str | None = None
    response_key: int | None = None  # its hash, which is all that a stored row has
    input_tokens: int | None = None  # cache included
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None
    estimated: bool = False  # the provider sent no usage, so any counts are the library's own
    used_hosted_tool: bool = False  # so only a size that this observation has is from one pass
    status: Status = "ok"
    error_type: str | None = None
    content_lost: bool = False
    partial: bool = False  # the model read more than was sent, or than this library ever shows
    compacted: bool = False

    content: Content = NO_CONTENT  # let go once joined
    reply_hash: int | None = None

    @property
    def is_from_log(self) -> bool:
        """Its time is then that of the call's end. A row that was made from a log has no duration either."""
        return self.span is None or (self.observer == STORED and self.start_us == self.end_us)

    @property
    def id_suffix(self) -> str | None:
        """None for a stored row that did not come from telemetry."""
        id_suffix = self.id[-_SUFFIX_CHARS - 1 :]
        return id_suffix if id_suffix.startswith("-") else None

    def finish(self, reason: object) -> None:
        """Sets the status from a finish reason in any provider's words."""
        if self.status == "ok" and reason is not None:
            self.status, self.error_type = read_ending(reason)

    def set_usage(
        self, input_tokens: int | None, output_tokens: int | None, read: int | None = None, written: int | None = None
    ) -> None:
        """A count below that of the cache shows that it leaves the cache out. Zero stands for unknown."""
        self.set_cache(read, written)
        cached = (read or 0) + (written or 0)
        if input_tokens is not None and input_tokens < cached:
            input_tokens += cached
        self.input_tokens = input_tokens or self.input_tokens
        if output_tokens or (output_tokens == 0 and self.input_tokens):
            self.output_tokens = output_tokens

    def set_cache(self, read: int | None, written: int | None) -> None:
        """The first dialect to give a count above zero has the last word."""
        self.cached_tokens = self.cached_tokens or (self.cached_tokens if read is None else read)
        self.cache_write_tokens = self.cache_write_tokens or (self.cache_write_tokens if written is None else written)

    def drop_summed_usage(self) -> None:
        """A provider that runs a tool reads the context again, and its usage adds up the passes."""
        self.used_hosted_tool = True
        self.input_tokens = self.cached_tokens = self.cache_write_tokens = None

    def fill_from(self, reply: Reply) -> None:
        """Takes what is still unknown from the provider's own reply."""
        self.response_id = self.response_id or reply.id
        self.model = reply.model or self.model
        if reply.used_hosted_tool or reply.lists_passes:
            self.drop_summed_usage()
        if self.input_tokens is None:
            self.set_usage(reply.input_tokens, reply.output_tokens)
        self.set_cache(reply.cached_tokens, reply.cache_write_tokens)
        self.cost = self.cost or reply.cost
        if self.status == "ok":
            self.status, self.error_type = reply.status, reply.error_type
        self.partial = self.partial or reply.hidden
        self.compacted = self.compacted or reply.compacted
