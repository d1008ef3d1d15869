import json
import subprocess
import sys
import textwrap
from pathlib import Path

from click.testing import CliRunner

from rotwatch.cli import cli

# A fault that rotwatch swallows in a subprocess must fail the test too.
STRICT = """
import os as _os, traceback as _traceback
from rotwatch.core import safety as _safety
_safety.internal_error_hooks.append(lambda doing, error: (_traceback.print_exception(error), _os._exit(70)))
"""


def run_cli(*arguments, status=0, stdin=None):
    """Runs a command in this process; the result has `stdout` and `stderr`."""
    result = CliRunner().invoke(cli, [str(argument) for argument in arguments], input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def cli_lines(*arguments, status=0):
    return [json.loads(line) for line in run_cli(*arguments, status=status).stdout.splitlines()]


def write_program(source, name="app.py"):
    Path(name).write_text(STRICT + textwrap.dedent(source))
    return [sys.executable, name]


def run_program(source, status=0, **options):
    done = subprocess.run(write_program(source), capture_output=True, text=True, timeout=120, check=False, **options)
    assert done.returncode == status, done.stderr
    return done


def export_from_parent_and_child(endpoint, protocol="http/protobuf"):
    """A program tracks one call, forks, and tracks another in the child."""
    run_program(f"""
        import os, sys, rotwatch
        os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"] = "{protocol}"
        rotwatch.configure(otlp_endpoint="{endpoint}")
        ask = rotwatch.track(lambda prompt: "Cabin 12B.", expected=["12B"])
        ask("Which cabin?")
        assert rotwatch.flush(60)
        if not os.fork():
            ask("Which cabin?")
            sys.exit(not rotwatch.flush(60))
        assert os.wait()[1] == 0
    """)
