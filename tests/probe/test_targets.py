import json
import socket

import pytest

from rotwatch.probe.failures import ErrorKind, kind_of
from tests.probe.models import SMALL, arguments, probe
from tests.support.commands import cli_lines, run_cli
from tests.support.provider import Answer

KEY = "plum-0123456789-secret"
FINDS = "re.search(r'\\d{5}', messages[-1]['content'])[0]"


def test_there_is_no_default_host():
    assert "name one thing to probe" in run_cli("probe", "--model", "m", "--yes", status=2).stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (("--task", "haystack"), "multi-hop"),
        (("--compare", "prayer"), "evidence-first"),
        (("--lengths", "1,000"), "commas"),
        (("--lengths", "10,20"), "largest case"),
        (("--depths", "2"), "between 0 and 1"),
        (("--param", "n=5"), "cannot be set"),
        (("--key-env", KEY), "not set"),
        (("--cases", "gone.csv"), "gone.csv"),
        (("-o", "no/folder.json"), "no such folder"),
        (("--openai", "localhost:1"), "http://"),
    ],
)
def test_bad_usage_is_named_before_anything_is_sent(provider, options, complaint):
    result = run_cli(*arguments(provider, *options), status=2)
    assert complaint in result.stderr
    assert KEY not in result.output
    assert not provider.requests


def test_each_api_gets_its_own_key_and_form(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    monkeypatch.setenv("OTHER", "pear")
    probe(provider, *SMALL, "--param", "temperature=0")
    path, headers, body = provider.requests[-1]
    assert (path, headers["authorization"], body["temperature"]) == ("/v1/chat/completions", f"Bearer {KEY}", 0)
    probe(provider, *SMALL, "--key-env", "OTHER", api="anthropic")
    path, headers, body = provider.requests[-1]
    assert (path, headers["x-api-key"], body["max_tokens"]) == ("/v1/messages", "pear", 512)
    assert "authorization" not in headers
    assert body["system"]
    assert [message["role"] for message in body["messages"]] == ["user"]


@pytest.mark.parametrize("status", [400, 401, 403, 500])
def test_a_key_that_is_quoted_back_never_shows(provider, monkeypatch, status):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    provider.default = Answer(f"bad key {KEY}, or plum-01******cret \x1b[2J", status=status)
    result = run_cli(*arguments(provider, *SMALL), status=3)
    assert f"HTTP {status}" in result.stderr
    assert "plum" not in result.output
    assert "\x1b" not in result.output
    assert len(provider.requests) <= 3


def test_the_output_limit_takes_its_newer_name_when_asked_to(provider):
    provider.script(Answer("'max_tokens' is not supported. Use 'max_completion_tokens' instead.", status=400))
    assert probe(provider, *SMALL)["groups"][0]["judged"] == 10
    assert provider.requests[-1].body["max_completion_tokens"] == 512
    assert "max_tokens" not in provider.requests[-1].body


@pytest.mark.usefixtures("provider")
def test_an_endpoint_that_is_down_is_a_peer_failure():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert "ConnectError" in run_cli("probe", "--openai", url, "--model", "m", "-y", *SMALL, status=3).stderr


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, "prompt is too long: 213462 tokens > 200000 maximum", ErrorKind.TOO_LONG),
        (400, '{"code": "context_length_exceeded"}', ErrorKind.TOO_LONG),
        (500, "the request exceeds the available context size", ErrorKind.TOO_LONG),
        (413, "<html>", ErrorKind.TOO_LONG),
        (429, "Request too large for m on tokens per min", ErrorKind.OVER_RATE),
        (429, "Too many tokens, please wait", ErrorKind.BUSY),
        (429, '{"code": "insufficient_quota"}', ErrorKind.DENIED),
        (None, "ThrottlingException: Too many tokens per day", ErrorKind.BUSY),
        (400, "Too many tokens, please wait before trying again.", ErrorKind.BUSY),
        (413, "rate_limit_exceeded: Request too large on tokens per minute (TPM)", ErrorKind.OVER_RATE),
        (413, '{"code": "tokens_limit_reached", "message": "Request body too large"}', ErrorKind.OVER_RATE),
        (None, "Request too large for m on tokens per min (TPM): Limit 30000", ErrorKind.OVER_RATE),
        (None, "Tokens per minute limit exceeded - too many tokens processed", ErrorKind.BUSY),
        (None, "RESOURCE_EXHAUSTED: input token count is over your allowance", ErrorKind.BUSY),
        (None, "would exceed the rate limit of 20,000 input tokens. Reduce the length", ErrorKind.BUSY),
        (500, "Daily token limit reached", ErrorKind.BUSY),
        (None, "Token limit reached, retry after 20 seconds", ErrorKind.BUSY),
        (500, "Internal error. Try again later", ErrorKind.BROKEN),
        (502, '{"error": {"code": 429, "message": "too many tokens"}}', ErrorKind.BUSY),
        (400, "maximum context length is 8192, in the prompt 'What is my quota?'", ErrorKind.TOO_LONG),
        (400, "ValidationException: Input is too long for requested model.", ErrorKind.TOO_LONG),
        (400, "too many tokens: the total in the prompt cannot exceed 4081", ErrorKind.TOO_LONG),
        (529, "Overloaded", ErrorKind.BUSY),
        (400, "filtered", ErrorKind.REJECTED),
        (307, "", ErrorKind.DENIED),
        (504, "", ErrorKind.BROKEN),
    ],
)
def test_failures_are_told_apart(status, body, kind):
    assert kind_of(status, body) is kind


def probe_function(*options, status=0):
    return run_cli("probe", "--function", "mine:ask", "-y", "--format", "json", *SMALL, *options, status=status)


@pytest.mark.parametrize("kind", ["def", "async def", "@rotwatch.track\ndef"])
def test_a_function_is_probed_and_leaves_no_traffic(user_module, kind):
    user_module(f"import re, rotwatch\n{kind} ask(messages):\n    return {FINDS}\n")
    (group,) = json.loads(probe_function().stdout)["groups"]
    assert (group["model"], group["judged"], group["baseline"]) == ("mine:ask", 10, 1)
    assert {call["source"] for call in cli_lines("calls", "--format", "json")} == {"probe"}


@pytest.mark.usefixtures("provider")
@pytest.mark.parametrize("status", ["code = 429", "response = {'ResponseMetadata': {'HTTPStatusCode': 429}}"])
def test_a_rate_limit_in_any_sdks_exception_is_waited_out(user_module, status):
    user_module(
        f"import re\nclass Refused(Exception):\n    {status}\nrefusals = [Refused('too many tokens')]\n"
        f"def ask(messages):\n    if refusals:\n        raise refusals.pop()\n    return {FINDS}\n"
    )
    found = json.loads(probe_function().stdout)
    assert (found["probe"]["hard_limits"], found["groups"][0]["judged"]) == ([], 10)


def test_a_function_that_was_edited_is_measured_anew(user_module):
    user_module(f"import re\ndef ask(messages):\n    return {FINDS}\n")
    probe_function()
    user_module("def ask(messages):\n    return 'no'\n")
    assert json.loads(probe_function().stdout)["groups"][0]["baseline"] == 0


@pytest.mark.slow
def test_a_function_passes_on_its_sdks_usage_waits_and_refusals(provider, user_module):
    user_module(
        f"import openai\nclient = openai.OpenAI(base_url='{provider.url}/v1', api_key='mock', max_retries=0)\n"
        "def ask(messages):\n    return client.chat.completions.create(model='m', messages=messages)\n"
    )
    provider.script(Answer("wait", status=429, headers=[("Retry-After", "0.2")]), *[provider.default] * 5)
    provider.default = Answer("prompt is too long", status=400)
    result = probe_function()
    assert "trying again in 0.2 s" in result.stderr
    assert json.loads(result.stdout)["probe"]["hard_limits"][0]["refused"] == 600


@pytest.mark.usefixtures("provider")
def test_a_broken_function_is_named_without_its_secrets(user_module, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", KEY)
    user_module("import os\ndef ask(messages):\n    raise ValueError('no luck with ' + os.environ['MY_API_KEY'])\n")
    assert "ValueError: no luck with [hidden]" in probe_function(status=3).stderr
    user_module("")
    assert "cannot load mine:ask" in probe_function(status=2).stderr


def test_what_a_function_prints_stays_out_of_the_results(user_module):
    user_module(f"import re\nprint('loading')\ndef ask(messages):\n    print('asking')\n    return {FINDS}\n")
    result = probe_function()
    assert json.loads(result.stdout)["probe"]["finished"]
    assert "loading" in result.stderr
    assert "asking" in result.stderr
