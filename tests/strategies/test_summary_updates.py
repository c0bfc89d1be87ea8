"""What may replace a model's summary."""

import pytest
from agents import Recorder
from helpers import count_words
from langchain_core.messages import AIMessage

import memtrial

GOOD = "The kiln is called Bertha."


def after(second, name=None):
    model, messages = Recorder(script=[AIMessage(GOOD), second]), []
    memory = memtrial.Conversation("summary:summariser=model,every=2,recent=0", tokenizer=count_words, chat_model=model)
    for text in ("Our kiln is Bertha.", "Noted.", "We fire on Fridays.", "Fine.", "Well?"):
        messages.append({"role": ("user", "assistant")[len(messages) % 2], "content": text, "name": name})
    return " ".join(message["content"] for message in memory.prepare(messages)), model


@pytest.mark.parametrize(
    "failed",
    [
        AIMessage(f"{GOOD} They", response_metadata={"finish_reason": "length"}),
        AIMessage(f"{GOOD} They", response_metadata={"stopReason": "guardrail_intervened"}),
        AIMessage(f"{GOOD} They", response_metadata={"status": "incomplete"}),
        AIMessage(f"{GOOD} They", additional_kwargs={"refusal": "No."}),
        AIMessage("Nothing to add.", response_metadata={"finish_reason": "stop"}),
        AIMessage("I am sorry, but I can't summarise this chat about the kiln."),
        AIMessage("没有新的内容。"),
    ],
)
def test_an_update_that_is_no_summary_changes_nothing(failed):
    sent, _ = after(failed)
    assert GOOD in sent and "We fire on Fridays." in sent and failed.text not in sent


@pytest.mark.parametrize("reply", ["They fire on Fridays.", "The kiln, Bertha, is fired on Fridays."])
def test_a_whole_summary_replaces_it_and_one_of_the_new_messages_is_added(reply):
    sent, _ = after(AIMessage(reply, response_metadata={"stop_reason": "end_turn"}))
    assert reply in sent and sent.count("Bertha") == 1 and "We fire" not in sent


def test_the_summariser_is_told_who_spoke():
    assert "Odile (user): Our kiln" in after(AIMessage(GOOD), "Odile")[1].calls[0][0].text
