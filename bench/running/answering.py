"""`--answers`: the reader answers a corpus's questions, or takes an agent's next action."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from memtrial.replay.folder.database import Database
from memtrial.replay.models.services import Models
from memtrial.running.prompts import Prompts, verdict_in
from memtrial.schema.dialogue import QUESTION, Case, Probe
from memtrial.schema.manifest import CorpusInfo, Manifest, digest
from memtrial.schema.records import Answer, Record
from memtrial.schema.settings import Settings
from memtrial.scoring.actions import actions_key, acts_in_text, recorded_calls
from memtrial.scoring.answers import token_f1
from memtrial.strategies import Turn
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.prompt import assemble
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.actions import action_text
from memtrial.strategies.messages.arguments import as_object
from memtrial.strategies.text.model_text import without_reasoning

JUDGE_TRIALS = 30
Chosen = dict[str, list[int]]
"""The numbers of the probes to answer, by their case's key."""
_ACTION_TOKENS = 1024


class Asked(NamedTuple):
    chosen: Chosen
    tokens: int
    """The longest reply."""
    actions: bool = False


def with_dates(settings: Settings, cases: Iterable[Case]) -> Settings:
    """A reader can't say when something was, unless the prompt is dated. So that is the default for dated questions."""
    if not settings.answers or "dates" in settings.model_fields_set:
        return settings
    asked = (probe.current[0] for case in cases for probe in case.dialogue.probes)
    return settings.model_copy(update={"dates": any(turn.id == QUESTION and turn.time for turn in asked)})


def choose(database: Database, settings: Settings, corpus: CorpusInfo) -> Asked:
    if not settings.answers:
        return Asked({}, settings.answer_tokens)
    if questions := _choose_questions(database, settings):
        return Asked(questions, settings.answer_tokens)
    if not (corpus.is_agent_run and (calls := _choose_calls(database, settings))):
        raise MemtrialError(
            f"--answers needs gold answers, and {corpus.name} has none, nor tool calls measured per call"
        )
    if settings.judge:
        raise MemtrialError("--judge grades answers; an agent's actions are compared with the recorded ones")
    return Asked(calls, _action_tokens(settings), actions=True)


def _choose_questions(database: Database, settings: Settings) -> Chosen:
    """Probes with a gold answer, and unanswerable ones. A limit counts the first kind, and takes the second in step."""
    found = [
        (key, number, case.labels[probe.id].answer is not None)
        for key, case in database.cases()
        for number, probe in enumerate(case.dialogue.probes)
        if case.labels[probe.id].answer is not None or case.labels[probe.id].status == "unanswerable"
    ]
    chosen: Chosen = {}
    with_gold = 0
    for key, number, has_gold in Random(settings.seed).sample(found, len(found)):
        if with_gold == settings.answer_limit:
            break
        with_gold += has_gold
        chosen.setdefault(key, []).append(number)
    return chosen


def _action_tokens(settings: Settings) -> int:
    """An answer's default length would cut off nearly every action."""
    return settings.answer_tokens if "answer_tokens" in settings.model_fields_set else _ACTION_TOKENS


def _choose_calls(database: Database, settings: Settings) -> Chosen:
    """The model calls whose recorded reply acts, or a seeded sample of them."""
    found = [
        (key, number)
        for key, case in database.cases()
        for number in range(len(case.dialogue.probes))
        if recorded_calls(case, number)
    ]
    chosen: Chosen = {}
    for key, number in Random(settings.seed).sample(found, len(found))[: settings.answer_limit]:
        chosen.setdefault(key, []).append(number)
    return chosen


def answer_all(
    models: Models, chosen: Chosen, database: Database, manifest: Manifest, advance: Callable[[], None]
) -> None:
    settings, prompts = models.settings, Prompts.of(models.settings)
    if settings.judge:
        database.put(manifest.judge_series, {"known wrong": list(_try_judge(models, prompts, chosen, database))})
    for key, case in database.cases():
        for arm in (arm for arm in manifest.arms if arm.error is None and key in chosen):
            records, answers = database.replayed(manifest, arm, key)[1], []
            for number in sorted(chosen[key]):
                probe = case.dialogue.probes[number]
                sent = prompt_of(case, probe, records[number], dates=settings.dates)
                prompt = prompts.for_the_reader(sent, probe.current[0])
                reply = models.ask(settings.reader, prompt, settings.answer_tokens, case.dialogue.tools)
                gold, text = case.labels[probe.id].answer, without_reasoning(reply.text)
                # A reply that ran out while it was still thinking is no answer, right or wrong.
                status = "failed" if reply.status == "ok" and reply.text.strip() and not text else reply.status
                is_judged = status == "ok" and gold is not None
                verdict = _judge(models, prompts, probe.query.text, gold or "", text) if is_judged else None
                answers.append(Answer(number, status, text, reply.output_tokens, verdict))
                advance()
            database.put(manifest.answers_series, {digest([arm.name, key]): answers})


def prompt_of(case: Case, probe: Probe, record: Record, *, dates: bool = False) -> list[Turn]:
    turns = case.dialogue.turns
    if record.sent is not None:
        return [turns[message] if isinstance(message, int) else message for message in record.sent]
    return assemble(case.dialogue.system_at(probe), turns, record.context, probe.as_sent(dates=dates), dates=dates)


def _judge(models: Models, prompts: Prompts, question: str, gold: str, answer: str) -> bool | None:
    """None without a judge, and when it fails or gives no verdict."""
    if not (judge := models.settings.judge):
        return None
    reply = models.ask(judge, prompts.for_the_judge(question, gold, answer), prompts.judge_tokens)
    return verdict_in(reply.text) if reply.status == "ok" else None


def _try_judge(models: Models, prompts: Prompts, chosen: Chosen, database: Database) -> Iterator[bool | None]:
    """Its verdicts on known-wrong answers: another question's, with no word in common."""
    pairs = [
        (probe.query.text, gold)
        for key, case in database.cases()
        for probe in map(case.dialogue.probes.__getitem__, sorted(chosen.get(key, ())))
        if (gold := case.labels[probe.id].answer) is not None
    ]
    for index in Random(models.settings.seed).sample(range(len(pairs)), min(JUDGE_TRIALS, len(pairs))):
        question, gold = pairs[index]
        others = (other for _, other in pairs[index + 1 :] + pairs[:index] if not token_f1(other, gold))
        if (wrong := next(others, None)) is not None:
            yield _judge(models, prompts, question, gold, wrong)


def act_all(
    models: Models, chosen: Chosen, database: Database, manifest: Manifest, advance: Callable[[], None]
) -> None:
    """A prompt that equals the whole history is answered from the stored reply, so it costs nothing more."""
    for key, case in database.cases():
        if not (numbers := sorted(chosen.get(key, ()))):
            continue
        for arm in (None, *(arm for arm in manifest.arms if arm.error is None)):
            records = database.replayed(manifest, arm, key)[1] if arm else None
            answers = []
            for number in numbers:
                probe = case.dialogue.probes[number]
                prompt = (
                    prompt_of(case, probe, records[number], dates=models.settings.dates)
                    if records
                    else _whole_history(case, number)
                )
                answers.append(_next_action(models, case, number, prompt))
                advance()
            database.put(manifest.answers_series, {actions_key(arm.name if arm else None, key): answers})


def _whole_history(case: Case, number: int) -> list[Turn]:
    dialogue, probe = case.dialogue, case.dialogue.probes[number]
    return assemble(dialogue.system_at(probe), dialogue.turns, Context(turns=list(range(probe.at))), probe.current)


def _next_action(models: Models, case: Case, number: int, prompt: Sequence[Turn]) -> Answer:
    written = map(_in_text, prompt) if acts_in_text(case) else prompt
    # What no reader is sent must not tell two equal prompts apart.
    bare = [Turn("", t.role, t.text, t.speaker, tool_calls=t.tool_calls, tool_call_id=t.tool_call_id) for t in written]
    reply = models.ask(models.settings.reader, bare, _action_tokens(models.settings), case.dialogue.tools)
    said = Turn("", "assistant", without_reasoning(reply.text), tool_calls=reply.tool_calls)
    return Answer(number, reply.status, said.content, reply.output_tokens, None)


def _in_text(turn: Turn) -> Turn:
    """As an agent without tool calling sends it. A peer may have cleared the command."""
    if turn.role == "tool":
        return replace(turn, role="user", tool_call_id=None)
    has_command = len(turn.tool_calls) == 1 and as_object(turn.tool_calls[0].arguments).get("command")
    return replace(turn, text=action_text(turn) if has_command else turn.text, tool_calls=())
