"""Every key here is made up."""

import base64
import json
import random

import pandas as pd
import pytest

import memtrial
from memtrial.schema.masking import Masker, masked

RNG = random.Random(0)


def made_up(length, letters="abcdefghkmnpqrstuvwxyzABCDEFGHKMNPQRSTUVWXYZ23456789"):
    return "".join(RNG.choices(letters, k=length))


def encoded(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


PEM = "-----{} RSA PRIVATE KEY-----"
KINDS = {
    "anthropic": ("sk-ant-api03-{}AA", made_up(93)),
    "anthropic, cut": ("sk-ant-oat01-{}…", made_up(30)),
    "openai": ("sk-proj-{}", made_up(156)),
    "github": ("ghp_{}", made_up(36)),
    "github, fine-grained": ("github_pat_{}", f"{made_up(22)}_{made_up(59)}"),
    "aws id": ("AKIA{}", made_up(16, "ABCDEFGHJKLMNP234567")),
    "aws secret": ("aws_secret_access_key = {}", made_up(40)),
    "google": ("AIza{}", made_up(35)),
    "slack": ("xoxb-123456789012-1234567890123-{}", made_up(24)),
    "jwt": ("{}", f"{encoded({'alg': 'HS256'})}.{encoded({'sub': '1234567'})}.{made_up(43)}"),
    "private key": (f"{PEM.format('BEGIN')}\n{{}}\n{PEM.format('END')}", f"{made_up(64)}\n{made_up(64)}"),
    "private key, cut": (f"{PEM.format('BEGIN')}\n{{}}", f"{made_up(64)}\n{made_up(64)}"),
    "url": ("postgres://app:{}@db.internal/shop", made_up(14)),
    "query": ("https://shop.example/orders?token={}&page=2", made_up(32, "0123456789abcdef")),
    "variable": ("STRIPE_KEY={}", made_up(32)),
    "password": ("export PGPASSWORD={}", made_up(10)),
    "json": ('{{"api_key": "{}"}}', made_up(32)),
    "header": ("Authorization: Bearer {}", made_up(40)),
    "gitlab": ("glpat-{}", made_up(20)),
    "stripe": ("rk_live_{}", made_up(60)),
    "openrouter": ("sk-or-v1-{}", made_up(64, "0123456789abcdef")),
    "azure": ("AccountKey={}==", made_up(86)),
    "yaml": ("password: {}7", made_up(12)),
    "quoted": ('client_secret = "{} and more"', made_up(12)),
    "basic": ("Authorization: Basic {}", made_up(24)),
    "curl": ("curl -s -u ann:{} localhost", made_up(12)),
    "flag": ("deploy --token {}", made_up(32)),
    "mysql": ("mysql -uroot -p{} shop", made_up(13)),
    "redis": ("redis-cli -p 6379 -a {} ping", made_up(12)),
    "sshpass": ("sshpass -p '{}' ssh build", made_up(12)),
    "password flag": ("login --password={}", made_up(12)),
}


def shows(text, secret):
    pieces = {secret[at : at + 10].lower() for at in range(len(secret) - 9)}
    text = text.replace("\\", "").lower()
    return any(piece in text for piece in pieces)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("written", [str, json.dumps])
def test_each_kind_is_masked_once_and_for_all(kind, written):
    form, secret = KINDS[kind]
    text = masked(written(f"第一行\n{form.format(secret)}\nthe end"))
    assert not shows(text, secret) and "the end" in text and masked(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "commit 3f2a9c1d8e7b6a5f4e3d2c1b0a9f8e7d6c5b4a39, request 550e8400-e29b-41d4-a716-446655440000",
        "order ORD-2024-88123 key=sort_order max_tokens=4096 PRIMARY_KEY=customer_order_id_v2",
        "src/auth/token_store.py call_9aB3dE7fG1hJ5kL8mN2pQ4rS SSH_KEY=/home/ann/.ssh/id_ed25519",
        "password = get_password(user); api_key = os.environ['API_KEY']; DB_PASSWORD=$DB_PASSWORD",
        "pwd: /home/user1/project, order AP123456789 from 203.1.113.7",
        "I forgot my password: please help \ud800",
    ],
)
def test_ordinary_text_stays(text):
    assert masked(text) == text


def test_a_known_key_is_masked_in_pieces_but_a_plain_word_is_not():
    secret = made_up(32)
    mask = Masker([f"API_KEY={secret}", "postgres://postgres:postgres@db/shop"])
    assert mask(f"postgres took {secret[5:20].lower()}.") == "postgres took [masked]."


def test_ids_that_are_keys_stay_apart():
    assert masked(f"ghp_{made_up(36)}/3") != masked(f"ghp_{made_up(36)}/3")


def step(name, command, result):
    call = {"id": name, "type": "function", "function": {"name": "bash", "arguments": json.dumps({"command": command})}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": name, "content": result}]


def test_nothing_made_to_be_shared_shows_a_key(tmp_path, capsys):
    secrets = [secret for _, secret in KINDS.values()]
    everything = "\n".join(form.format(secret) for form, secret in KINDS.values())
    messages = [{"role": "system", "content": everything}, {"role": "user", "content": f"Try {KINDS['json'][1]}."}]
    read = made_up(40)
    messages += step("env", "cat .env", f"{'#' * 140}\nSERVICE_TOKEN={read}\n{everything}")
    messages += step("log", "cat log", "parcel left the depot on time\n" * 40)
    messages += step("ls", "ls", "check.sh")
    messages += [*step("use", f"./check.sh {read}", "200"), {"role": "assistant", "content": "It answers."}]
    log, out = tmp_path / "log.jsonl", tmp_path / "run"
    log.write_text(json.dumps({"id": "ghp_" + KINDS["github"][1], "messages": messages}) + "\n")
    run = memtrial.run(log, ["buffer", "window"], budget=50, reader="none", timed=1, out=out)

    run.explain("window")
    run.explain("window", run.probes["probe"].iloc[-1], full=True)
    shared = {"explain": capsys.readouterr().out.replace("\n", ""), "notebook": run._repr_html_()}
    files = [run.report(), out / "report.md", out / "summary.json", *out.glob("plots/*"), *run.export()]
    shared |= {path.name: path.read_text() for path in files}
    shared |= {path.name: pd.read_parquet(path).to_csv() for path in run.export("parquet")}

    assert [name for name, text in shared.items() if any(shows(text, secret) for secret in [*secrets, read])] == []
    assert all("[masked" in shared[name] for name in ("explain", "report.html", "report.md", "probes.csv"))
    assert run.figures.rows[1].evidence_recall < run.figures.rows[0].evidence_recall
