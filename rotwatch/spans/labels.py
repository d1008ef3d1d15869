"""What a span says of the calls in and under it: their site, session, arms and expected elements."""

import re
from collections.abc import Mapping
from itertools import filterfalse
from types import MappingProxyType
from typing import NamedTuple

from rotwatch.core.checks import Element, read_elements
from rotwatch.core.errors import InputError
from rotwatch.core.safety import warn_once
from rotwatch.core.text import storable_name
from rotwatch.spans import values
from rotwatch.spans.telemetry import Attributes, Span

_TAG = "rotwatch.tags."
_MAX_TAGS = 50
_ASSOCIATED = "traceloop.association.properties."
_SESSIONS = (
    *("session.id", "gen_ai.conversation.id", "langfuse.session.id"),
    *(f"{_ASSOCIATED}session_id", f"{_ASSOCIATED}thread_id", "ai.telemetry.metadata.sessionId"),
)
_AGENTS = ("graph.node.name", "gen_ai.agent.name", "agent.name", "ai.telemetry.functionId")
_KINDS = ("openinference.span.kind", "langfuse.observation.type", "traceloop.span.kind")
_ARMS = (("rotwatch.experiment", "rotwatch.arm"), ("experiment", "arm"))
_NODE, _NODE_OWNER = "langgraph_node", "lc_agent_name"
# What prebuilt agents call the node that asks the model. The agent's own name says more.
_STOCK_NODES = ("model", "agent")
_GENERIC = re.compile(
    r"Runnable[A-Z].*|__\w+__|(?i:agent|agent workflow|assistant|default|unknown|unnamed|none)"
    r"|LangGraph|Pregel|Compiled\w*Graph|AgentExecutor|LLMChain|\w*PromptTemplate|\w*OutputParser",
    re.DOTALL,
)
_STEP_KEYS = frozenset(
    {*_AGENTS, *_KINDS, _ASSOCIATED + _NODE, _ASSOCIATED + _NODE_OWNER, "traceloop.entity.name", "metadata"}
)
_LABEL_KEYS = _STEP_KEYS.union(_SESSIONS, *_ARMS)


class Labels(NamedTuple):
    site: str | None = None
    step: str | None = None  # the agent or graph node
    session: str | None = None
    call_id: str | None = None
    tags: Mapping[str, str] = MappingProxyType({})
    expected: tuple[Element, ...] = ()
    arms: Mapping[str, str] = MappingProxyType({})

    def within(self, outer: "Labels") -> "Labels":
        """The nearest span has the last word."""
        if outer is NO_LABELS or self is NO_LABELS:
            return self if outer is NO_LABELS else outer
        return Labels(
            self.site or outer.site,
            self.step or outer.step,
            self.session or outer.session,
            self.call_id or outer.call_id,
            {**outer.tags, **self.tags},
            self.expected or outer.expected,
            {**outer.arms, **self.arms},
        )


NO_LABELS = Labels()


def is_label(key: str) -> bool:
    return key in _LABEL_KEYS or key.startswith("rotwatch.")


def read_labels(attributes: Attributes, span_name: str = "") -> Labels:
    found = {key: value for key, value in attributes.items() if is_label(key)}
    if not found:
        return NO_LABELS
    metadata = values.mapping(found.get("metadata"))
    tags = [
        (storable_name(key[len(_TAG) :]), storable_name(str(value)))
        for key, value in found.items()
        if key.startswith(_TAG)
    ]
    labels = Labels(
        site=values.name(found, "rotwatch.site"),
        step=None if _STEP_KEYS.isdisjoint(found) else _step(found, metadata, span_name),
        session=values.name(found, *_SESSIONS) or values.name(metadata, "session_id", "thread_id"),
        call_id=values.name(found, "rotwatch.call_id"),
        tags=dict(tags[:_MAX_TAGS]),
        expected=_expected(found.get("rotwatch.expected")),
        arms=_arms(found),
    )
    return NO_LABELS if labels == NO_LABELS else labels


def site_of(labels: Labels, service: str | None) -> str:
    return labels.site or "/".join(filter(None, (service, labels.step))) or "unknown_service"


def service_of(resource: Attributes) -> str | None:
    service = values.name(resource, "service.name")
    return None if not service or service.startswith("unknown_service") else service


def error_of(span: Span) -> str | None:
    """The class of the error that ended the span, never its message. None if it did not fail."""
    attributes = span.attributes
    kind = values.name(attributes, "error.type")
    if not (span.failed or kind or attributes.get("langfuse.observation.level") == "ERROR"):
        return None
    raised = (values.name(event.attributes, "exception.type") for event in span.events if event.name == "exception")
    kind = kind or next(filter(None, raised), "")
    return kind.rpartition(".")[2] if re.fullmatch(r"[\w.<>-]{0,200}[\w-]", kind) else "Error"


def _step(found: Attributes, metadata: Attributes, span_name: str) -> str | None:
    node = values.name(found, _ASSOCIATED + _NODE) or values.name(metadata, _NODE)
    if node and not node.startswith("__"):
        owner = values.name(found, _ASSOCIATED + _NODE_OWNER) or values.name(metadata, _NODE_OWNER)
        return owner if node in _STOCK_NODES and owner and not _GENERIC.fullmatch(owner) else node
    names = [values.name(found, key) for key in _AGENTS if key in found]
    if (values.name(found, *_KINDS) or "").lower() in ("agent", "workflow"):
        names.append(values.name(found, "traceloop.entity.name") or storable_name(span_name))
    return next(filterfalse(_GENERIC.fullmatch, filter(None, names)), None)


def _arms(found: Attributes) -> dict[str, str]:
    """Each of the two attributes is a name, or for several experiments an array of names in the same order."""
    arms: dict[str, str] = {}
    for keys in reversed(_ARMS):
        if found.keys().isdisjoint(keys):
            continue
        names, chosen = (raw if isinstance(raw := found.get(key), list | tuple) else [raw] for key in keys)
        if len(names) != len(chosen):
            warn_once("rotwatch.arm", f"a span's {keys[0]} and {keys[1]} are ignored: they differ in length.")
            continue
        for pair in list(zip(names, chosen, strict=True))[:_MAX_TAGS]:
            if all(type(part) in (str, int) and part != "" for part in pair):
                arms[storable_name(str(pair[0]))] = storable_name(str(pair[1]))
    return arms


def _expected(raw: object) -> tuple[Element, ...]:
    """A string, an array of strings, or JSON as in an imported row."""
    if raw is None:
        return ()
    try:
        items = raw if isinstance(raw, list | tuple) else (raw,)
        return tuple(element for item in items for element in read_elements(_unpacked(item)))
    except (InputError, RecursionError):
        advice = 'give a string, an array of strings, or JSON such as ["a", {"any_of": ["b", "c"]}]'
        warn_once("rotwatch.expected", f"the attribute rotwatch.expected of a span cannot be read; {advice}.")
        return ()


def _unpacked(item: object) -> object:
    if not isinstance(item, str) or not item.lstrip().startswith(("[", "{")):
        return item
    if (unpacked := values.parsed(item)) is None and item.lstrip().startswith(('["', '[{"', '{"')):
        raise InputError("JSON that is not whole")
    return item if unpacked is None else unpacked
