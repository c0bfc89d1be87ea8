"""A run of a LangSmith export, with any child runs. A run of the type `llm` is a model call."""

from memtrial.logs.calls.bodies import call_of, counts, session_of, tools_of
from memtrial.logs.dialogues import DialogueReader, Format
from memtrial.logs.json_records import Record, fields_of


def recognises(record: Record) -> bool:
    return all(isinstance(run, dict) and run.keys() >= {"run_type", "inputs"} for run in _runs(record)[:1])


def read(record: Record, reader: DialogueReader) -> None:
    for run in _runs(record):
        extra = fields_of(run.get("extra"))
        # A run's own `session_id` is its project.
        metadata, trace = fields_of(extra.get("metadata") or run.get("metadata")), str(run.get("trace_id") or "")
        if run.get("thread_id"):
            metadata = {"thread_id": run["thread_id"], **metadata}
        reader.calls.name_trace(trace, session_of(metadata))
        if str(run["run_type"]).lower() == "llm":
            call = call_of(run["inputs"], None if run.get("error") else run.get("outputs"))
            parameters = fields_of(extra.get("invocation_params"))
            call.tools = call.tools or tools_of(parameters.get("tools"))
            call.usage = (
                call.usage
                or next(((reader.messages.flat(message) or {}).get("usage_metadata") for message in call.reply), None)
                or metadata.get("usage_metadata")
                or counts(run.get("prompt_tokens"), run.get("completion_tokens"))
            )
            call.model = call.model or metadata.get("ls_model_name") or parameters.get("model")
            call.session, call.trace, call.time = session_of(metadata), trace, run.get("start_time")
            reader.add_call(call)
        for child in run.get("child_runs") or ():
            read(child, reader)


def _runs(record: Record) -> list[Record]:
    page = record.get("runs") or record.get("items")
    return page if isinstance(page, list) else [record]


FORMAT = Format(recognises, read)
