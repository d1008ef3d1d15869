"""A small code-review application, tracked as any other would be."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import rotwatch
from rotwatch import rules
from rotwatch.guard.budgets import Budget

Message = dict[str, Any]
Complete = Callable[[str, Sequence[Message]], Mapping[str, Any]]

INSTRUCTIONS = (
    "You review pull requests. Name every unsafe call in the file that you are asked about. "
    'Reply in JSON with the keys "verdict" (approve, or request changes) and "comment".'
)
_UNSAFE_CALL = re.compile(r"unsafe_\w+")


class TrimOptions(NamedTuple):
    budget: Budget
    holdout: float


def lint(source: str) -> list[str]:
    return _UNSAFE_CALL.findall(source)


# A review must mention whatever the linter found, and must be the JSON that was asked for.
@rotwatch.track(site="review", expected=lambda args: lint(args["source"]), rules=[rules.valid_json(required="verdict")])
def review(complete: Complete, model: str, messages: Sequence[Message], source: str) -> Mapping[str, Any]:
    return complete(model, messages)


class PullRequest:
    """One conversation, which grows with each file that is read."""

    def __init__(self, complete: Complete, model: str, files: Mapping[str, str], guide: str) -> None:
        self._complete, self._model, self._files = complete, model, files
        self.messages: list[Message] = [{"role": "system", "content": f"{INSTRUCTIONS}\n{guide}"}]

    def read(self, paths: Sequence[str]) -> None:
        requests = [
            {"id": path, "type": "function", "function": {"name": "read_file", "arguments": json.dumps({"path": path})}}
            for path in paths
        ]
        self.messages.append({"role": "assistant", "content": None, "tool_calls": requests})
        self.messages += [{"role": "tool", "tool_call_id": path, "content": self._files[path]} for path in paths]

    def review_file(self, path: str, trimming: TrimOptions | None = None) -> str:
        self.messages.append({"role": "user", "content": f"Review {path}"})
        prompt = self.messages
        if trimming:
            prompt = rotwatch.fit(
                prompt,
                site="review",
                budget=trimming.budget,
                holdout=trimming.holdout,
                keep_last=1,
                pinned=lambda message: message.get("tool_call_id") == path,
            ).messages
        reply = review(self._complete, self._model, prompt, self._files[path])["choices"][0]["message"]
        self.messages.append(reply)
        return str(reply["content"])
