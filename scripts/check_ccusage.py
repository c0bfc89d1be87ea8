"""Our input tokens against ccusage's, on `entire` and on the agents' logs in the folders given. Needs npm.

ccusage runs offline, on copies in a temporary home folder. Writes results/ccusage.json.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from memtrial import MemtrialError
from memtrial.corpora.catalogue import corpus_files
from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings

VERSION = "20.0.24"
AGENTS = {
    "claude-code": ("claude", "CLAUDE_CONFIG_DIR", "projects/project"),
    "codex": ("codex", "CODEX_HOME", "sessions"),
    "pi": ("pi", "PI_AGENT_DIR", "project"),
    "gemini-cli": ("gemini", "GEMINI_DATA_DIR", "project/chats"),
    "opencode": ("opencode", "OPENCODE_DATA_DIR", "storage/message/session"),
}
"""ccusage's command for each, the variable that names its folder, and where logs lie in that."""


def ours(corpus: str) -> tuple[str, int]:
    """The agent, and the input tokens of its calls."""
    agent, tokens = "", 0
    for case in open_corpus(Settings(corpus=corpus), facts=False, partly_logged=True).cases:
        agent = case.dialogue.agent
        tokens += sum(probe.usage.input_tokens for probe in case.dialogue.probes if probe.usage)
    return agent, tokens


def theirs(program: Path, agent: str, files: list[Path]) -> int:
    command, variable, inside = AGENTS[agent]
    with TemporaryDirectory() as home:
        (folder := Path(home, "logs", inside)).mkdir(parents=True)
        for file in files:
            if agent == "opencode":
                # ccusage reads OpenCode's stored messages, and not its export.
                for message in json.loads(file.read_bytes())["messages"]:
                    (folder / f"{message['info']['id']}.json").write_text(json.dumps(message["info"]))
            else:
                shutil.copyfile(file, folder / file.name)
        environment = {"PATH": os.environ["PATH"], "HOME": home, "XDG_CONFIG_HOME": home, variable: f"{home}/logs"}
        arguments = [str(program), command, "daily", "--offline", "--json"]
        printed = subprocess.run(arguments, env=environment, cwd=home, stdout=subprocess.PIPE, check=True).stdout
    totals = json.loads(printed)["totals"] or {}
    return sum(totals.get(key, 0) for key in ("inputTokens", "cacheCreationTokens", "cacheReadTokens"))


def main() -> None:
    logs = {"entire": corpus_files("entire", "dev/")}
    logs |= {str(file): [file] for folder in sys.argv[1:] for file in sorted(Path(folder).rglob("*.json*"))}
    rows = []
    with TemporaryDirectory() as tools:
        subprocess.run(["npm", "install", "--ignore-scripts", "--prefix", tools, f"ccusage@{VERSION}"], check=True)
        for corpus, files in logs.items():
            try:
                agent, tokens = ours(corpus)
            except MemtrialError as error:
                print(error)
                continue
            if agent in AGENTS:
                other = theirs(Path(tools, "node_modules/.bin/ccusage"), agent, files)
                rows.append({"log": Path(corpus).name, "agent": agent, "memtrial": tokens, "ccusage": other})
                print(rows[-1])
    figures = json.dumps({"ccusage": VERSION, "input_tokens": rows}, indent=1)
    (Path(__file__).parents[1] / "results/ccusage.json").write_text(figures + "\n")


if __name__ == "__main__":
    main()
