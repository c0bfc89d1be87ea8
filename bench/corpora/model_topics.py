"""Topics from a chat model, for logs that have none. Every output calls them model-labelled."""

from dataclasses import replace

from memtrial.schema.dialogue import Case, Notes
from memtrial.strategies.engine.services import Chat
from memtrial.strategies.errors import MemtrialError

_PROMPT = """Name the topic of the user's new message in one to three words. If it goes on with an earlier topic, \
repeat that topic's name exactly. Reply with the name alone.

Earlier topics: {topics}
The message before: {before}
New message: {message}
Topic:"""
_QUOTED = 1000  # characters


def with_model_topics(case: Case, chat: Chat, notes: Notes) -> Case:
    """One call for each user turn. The turns up to the next share its topic."""
    topics: list[tuple[str, ...]] = []
    turns = case.dialogue.turns
    for position, turn in enumerate(turns):
        topic = topics[-1] if topics else ()
        if turn.role == "user":
            known = ", ".join(dict.fromkeys(name for names in topics for name in names)) or "none"
            before = turns[position - 1].content[:_QUOTED] if position else "none"
            prompt = _PROMPT.format(topics=known[-_QUOTED:], before=before, message=turn.text[:_QUOTED])
            try:
                name = chat.complete(prompt, 12).text.strip().partition("\n")[0].strip("\"'*.。 ").casefold()
            except MemtrialError:
                raise
            except Exception:
                name = ""
            notes["user turns that the model gave no topic kept the one before"] += not name
            topic = (name,) if name else topic
        topics.append(topic)
    labels = {
        probe.id: replace(case.labels[probe.id], topics=topics[probe.at] if probe.at < len(topics) else ())
        for probe in case.dialogue.probes
    }
    return replace(case, labels=labels, turn_topics=tuple(topics), marks=(*case.marks, "model-labelled topics"))
