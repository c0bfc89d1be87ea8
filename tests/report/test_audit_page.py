import re
import shutil
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import get_args

import pytest
from helpers import matrix, need
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from memtrial.decide.advice import _bill
from memtrial.report.audit import notebook_html, page, screen
from memtrial.schema.agent_settings import advice, stack_of
from memtrial.schema.audit import (
    Audit,
    Cause,
    Change,
    Miss,
    Part,
    PromptChange,
    ReadAgain,
    Recommended,
    Transcript,
    UnusedTool,
)

KEY = "sk-ant-api03-" + "aB3dE6gH9jK2mN5p" * 3
AWKWARD = f"<script>alert(1)</script> [red] \x1b[2J {KEY} {'long' * 40}"
TIME = datetime(2026, 3, 1, 9, tzinfo=UTC)
AUDIT = Audit(
    corpus=AWKWARD,
    agents=["claude-code"],
    calls=4,
    modelled_calls=0,
    modelled=False,
    input_tokens=1000,
    cached_tokens=900,
    input_usd=100,
    output_usd=20,
    causes=dict.fromkeys(get_args(Cause), 0) | {"history_read_again": 75, "expired": 25},
    by_model=[Part("claude-sonnet-4-5", 4, 100, 20)],
    by_day=[Part("2026-03-01", 4, 100, 20)],
    by_project=[Part(AWKWARD, 4, 100, 20)],
    transcripts=[Transcript(AWKWARD, AWKWARD, "", TIME, 100, 20, [1, 2, 4, 1], [10, 10, 70, 10], {2: "expired"}, [3])],
    read_again_by_tool=[ReadAgain(AWKWARD, AWKWARD, 1, 10, 75)],
    read_again_by_target=[ReadAgain(AWKWARD, AWKWARD, 1, 10, 75)],
    misses=[Miss(AWKWARD, 3, TIME, 1, "prefix_changed", "m", 150_000, 25, PromptChange("system", AWKWARD, "09:07"))],
    miss_count=1,
    unused_tools=[UnusedTool(AWKWARD, 10, 4, 1)],
    changes=[
        Change("compact_at_70000", "compact_earlier", -30, 70_000, recall=0.8, repair_calls=0.2),
        Change("keep_warm", "keep_warm", -20, 3),
        Change("compact_at_100000", "compact_earlier", -15, 100_000, recall=0.98, repair_calls=0.02),
        Change("cache_1h", "cache_life", -10, 60, assumption="Pauses stay as they are."),
        Change("cap", "cap_results", -5, 2000, f"mcp__{AWKWARD}", 0.99, repair_calls=0.01),
        Change("cache_5m", "cache_life", 4, 5),
    ],
    recommended=Recommended(["compact_at_100000", "cache_1h"], -22, 0.98, 0.02),
    notes=[AWKWARD],
)


def said(audit):
    return " ".join(screen(audit).plain.split())


def test_the_screen_offers_what_this_user_can_do_and_forgets_little(tmp_path):
    text = said(AUDIT)
    assert text.startswith("US$120.00 for 4 calls in 1 transcript") and "Cache expired 25.00 25.0%" in text
    assert "1. Compact at 100,000 tokens: saves US$15.00 (15.0%). It keeps 98.0%" in text and "70,000" not in text
    assert "2. Keep the cache for an hour: saves US$10.00 (10.0%). It forgets no history. Assumes: Pauses stay" in text
    assert "Together, that saves US$22.00" in text
    # 15 / 105 and 22 / 98, and nothing for the hour, which removes no history.
    assert re.findall(r"(\S+) more steps would undo", text) == ["14.3%", "4.3%", "22.4%"]
    assert text.count("published live runs") == 1
    assert "no known setting in Claude Code: renew the cache up to 3 times in a pause (20.0%)" in text
    assert "The system prompt changed at 1 of the dearest misses, which cost US$25.00." in text
    assert "list prices" in text and "odelled" not in text
    assert KEY not in text and "\x1b" not in text and "[red]" in text
    assert max(map(len, screen(AUDIT).plain.splitlines())) <= 100
    assert screen(AUDIT, tmp_path).plain.endswith(f"\nReport: {tmp_path}")


def test_tunes_saving_also_says_what_would_undo_it():
    whole, cheaper, dearer = (SimpleNamespace(name="buffer", bill=usd, repair_calls=0) for usd in (10, 8, 11))
    assert "−20.0%. 25.0% more steps would undo the saving. In published" in _bill(cheaper, whole, None, str)
    assert "undo" not in _bill(dearer, whole, None, str)


def test_a_modelled_bill_says_so_everywhere():
    modelled = replace(AUDIT, modelled=True, modelled_calls=4)
    assert all("Modelled bill: US$120.00" in show(modelled) for show in (said, page, notebook_html))
    assert "modelled for 1 call " in said(replace(AUDIT, modelled_calls=1))


def test_a_bill_of_nothing_recommends_nothing():
    free = [replace(AUDIT.transcripts[0], usd=[0] * 4, context_tokens=[0] * 4)]
    audit = replace(AUDIT, input_usd=0, input_tokens=0, transcripts=free, changes=[], recommended=Recommended([], 0))
    assert all("No setting is worth changing" in show(audit) for show in (said, page))


@pytest.mark.parametrize(
    ("agents", "model", "change", "setting"),
    [
        (["claude-code"], "", Change("", "compact_earlier", 0, 100_000), '"autoCompactWindow": 133000'),
        (["claude-code"], "", Change("", "compact_earlier", 0, 50_000), None),
        (["claude-code"], "", Change("", "cap_results", 0, 2000, "Bash"), '"bashOutputMaxChars": 8000'),
        (["claude-code"], "", Change("", "cap_results", 0, 2000, "Grep"), None),
        (["codex"], "gpt-5", Change("", "cap_results", 0, 2000, "shell"), "tool_output_token_limit = 2000"),
        (["codex"], "gpt-5", Change("", "compact", 0), None),
        ([], "claude-sonnet-4-5", Change("", "cache_life", 0, 5), '"ttl": "5m"} to messages.create'),
        ([], "us.anthropic.claude-sonnet-4-5", Change("", "cache_life", 0, 60), "cachePoint"),
        ([], "gpt-4.1", Change("", "cache_life", 0, 60), None),
        ([], "llama", Change("", "compact", 0), "Conversation"),
    ],
)
def test_the_setting_is_that_of_the_users_agent_or_sdk(agents, model, change, setting):
    found = advice(stack_of(agents, model), change)
    assert (found.possible and setting in found.text) if setting else not found.possible


def test_a_long_transcripts_plot_is_small_and_keeps_its_spike():
    long = replace(AUDIT.transcripts[0], context_tokens=[5] * 20_000, usd=[1] * 9_999 + [90] + [1] * 10_000)
    drawn = page(replace(AUDIT, transcripts=[long]))
    assert "V-90H400V-1H" in drawn and len(drawn) < len(page(AUDIT)) + 10_000


@pytest.mark.parametrize("width", matrix([1280, 400], always=[400]))
def test_the_page_is_self_contained_and_fits_a_browser(tmp_path, width):
    need(shutil.which("chromium"), "needs chromium on PATH")
    (path := tmp_path / "audit.html").write_text(page(AUDIT), encoding="utf-8")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet) as browser,
    ):
        tab, events = browser.new_page(viewport={"width": width, "height": 900}), []
        for kind in ("console", "pageerror", "dialog", "request"):
            tab.on(kind, lambda event: events.append(event))
        tab.goto(path.as_uri())

        assert [event.url for event in events] == [path.as_uri()]
        assert tab.locator("script").count() == 0 and "<script>alert(1)</script>" in tab.locator("h1").inner_text()
        assert (tab.locator("svg circle").count(), tab.locator("svg .compaction").count()) == (1, 1)
        assert tab.locator("html, .scroll").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")
    assert KEY not in path.read_text(encoding="utf-8")


def test_the_screen_has_the_notes_on_prices_and_the_page_has_every_note_once():
    audit = replace(AUDIT, notes=["No price is known for m.", "3 calls were counted once."])
    assert [note in said(audit) for note in audit.notes] == [True, False]
    assert [page(audit).count(note) for note in audit.notes] == [1, 1]


def test_forgetting_that_cannot_be_measured_is_the_reason_given():
    cap = Change("cap", "cap_results", -40, 2000, "Read", repair_calls=0)
    audit = replace(AUDIT, changes=[cap], recommended=Recommended([], 0))
    assert "no call here has a fact to show what that forgets" in said(audit) and "saves too little" not in said(audit)
    assert ">unknown<" in page(audit) and ">0.0%<" not in page(audit)


def test_a_miss_after_a_pause_is_not_blamed_on_the_prompt():
    audit = replace(AUDIT, misses=[replace(AUDIT.misses[0], pause_minutes=120, change=None)])
    assert all("a pause of 2 h" in show(audit) and "sooner than its longest" in show(audit) for show in (said, page))
    assert "sooner than" not in said(AUDIT) and "Declared and never called: <script>" in said(AUDIT)
