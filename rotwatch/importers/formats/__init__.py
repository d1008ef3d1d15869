"""The file formats. Each is a module with `matches(head)` and `read(source)`, as `source.FileFormat` describes."""

from rotwatch.importers.formats import (
    atif,
    bedrock,
    claude_code,
    codex,
    csv_rows,
    gemini_cli,
    id_lists,
    inspect_ai,
    json_rows,
    langfuse,
    langsmith,
    litellm,
    mlflow,
    openai_batch,
    otlp,
    phoenix,
)
from rotwatch.importers.source import FileFormat

# Other tools' files. The first format that matches reads the file.
TOOL_FORMATS: list[FileFormat] = [
    otlp,
    codex,
    claude_code,
    gemini_cli,
    atif,
    inspect_ai,
]
# Other tools' files that are also plain rows. A user who names their columns, as with --map, gets them read as such.
EXPORT_FORMATS: list[FileFormat] = [
    bedrock,
    openai_batch,
    litellm,
    langsmith,
    phoenix,
    mlflow,
    langfuse,
]
# Tried last, since they take any JSON or table. Only these obey --map, --where, --outcome, --join and all of --set.
GENERIC_FORMATS: list[FileFormat] = [json_rows, id_lists, csv_rows]

# What a folder is searched for, less the files and the folder that Claude Code keeps among its logs.
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".pb", ".binpb", ".protobuf", ".otlp", ".eval")
SKIPPED_NAMES = (
    *("*.meta.json", "*sessions-index.json", "tool-results"),
    # Bedrock keeps a large body beside its logs, under the request's id. It would pass for a call of its own.
    *(f"????????-????-????-????-????????????_{part}.json.gz" for part in ("input", "output")),
)
