"""The lines of Python that send what a row measured."""

from memtrial.peers import OUTSIDE_PEERS, PEERS
from memtrial.schema.model_spec import ModelSpec
from memtrial.schema.summary import Row, Summary
from memtrial.strategies.core.spec import parse_spec
from memtrial.strategies.models.tokenizers import ESTIMATE


def lines_to_paste(best: Row, summary: Summary) -> list[str]:
    if best.peer:
        whose = (
            "another library's: docs/langchain.md or docs/outside.md says how it was set up"
            if parse_spec(best.strategy)[0] in PEERS | OUTSIDE_PEERS
            else "your own middleware"
        )
        return [f"It is {whose}."]
    imports, made = construction(best, summary)
    if summary.corpus.actions_in_text:
        return [
            *imports,
            "",
            f"conversation = {made}",
            "to_send = conversation.prepare(messages)  # before each model call",
        ]
    return [
        *imports,
        "from langchain.agents import create_agent",
        "",
        f"memory = {made}",
        "agent = create_agent(model, tools, middleware=[memory], checkpointer=checkpointer)",
    ]


def construction(row: Row, summary: Summary) -> tuple[list[str], str]:
    """The imports, and the call that makes the row's memory with every setting that it was measured with."""
    models, corpus, price = summary.models, summary.corpus, summary.tariff.get("reader", {})
    imports, arguments = ["import memtrial"], [repr(row.strategy)]
    if row.budget:
        arguments.append(f"budget={row.budget}")
    if models["tokenizer"] != ESTIMATE:
        arguments.append(f"tokenizer={models['tokenizer']!r}")
    # Unless one is named, a run and a shipped memory both choose the embedder by the language.
    if row.embed_calls and summary.settings.get("embedder"):
        if (embedder := ModelSpec.parse(models["embedder"])).provider:
            imports.append("from langchain.embeddings import init_embeddings")
        arguments.append(
            f"embedder={_made('init_embeddings', embedder) if embedder.provider else repr(embedder.model)}"
        )
    if row.llm_calls and models.get("chat_model"):
        imports.append("from langchain.chat_models import init_chat_model")
        arguments.append(f"chat_model={_made('init_chat_model', ModelSpec.parse(models['chat_model']))}")
    if summary.settings.get("dates"):
        arguments.append("dates=True")
    if price.get("cache_rule") == "breakpoints" and price.get("cache_read") is not None:
        arguments.append('cache="1h"' if (price.get("cache_minutes") or 0) >= 60 else 'cache="5m"')
    if corpus.per == "turn" or (corpus.per == "call" and not corpus.actions_in_text):
        arguments.append(f'per="{corpus.per}"')
    if corpus.actions_in_text:
        # Such an agent runs a loop of its own, with no place for a middleware.
        return imports, f"memtrial.Conversation({', '.join(arguments)}, actions_in_text=True)"
    return imports, f"memtrial.MemoryMiddleware({', '.join(arguments)})"


def _made(function: str, model: ModelSpec) -> str:
    name = f"{model.provider or 'huggingface'}:{model.model}"
    return f"{function}({name!r}, base_url={model.base_url!r})" if model.base_url else f"{function}({name!r})"
