"""The real programs, against a scripted model. `make test-agents` installs and isolates them."""

import json
import os
from pathlib import Path

import pytest

from support.coding import Project
from support.model_server import ModelServer

INSTALLED = os.environ.get("OUTLIVE_TEST_AGENTS")
collect_ignore_glob = [] if INSTALLED else ["*"]

CODEX_CONFIG = """
model = "scripted"
model_provider = "script"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false

[model_providers.script]
name = "script"
base_url = "{url}/v1"
env_key = "DUMMY_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
}


def opencode_settings(url):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"scripted": {}, "another": {}},
    }
    return {"provider": {"script": provider}, "model": "script/scripted", "autoupdate": False}


@pytest.fixture
def store():
    return "files"


@pytest.fixture(params=["claude", "codex", "gemini", "opencode", "qwen", "copilot"])
def agent(request):
    return request.param


@pytest.fixture
def model():
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "the network is within reach"
    with ModelServer() as server:
        yield server
        server.shutdown()


@pytest.fixture
def project(cli, tmp_path, model, agent):
    project = Project(cli, tmp_path / "home").init()
    (project.bin / "claude").unlink()
    modules = Path(INSTALLED, "node_modules").resolve()
    node = os.environ["OUTLIVE_TEST_NODE"]
    command = {
        "claude": [modules / "@anthropic-ai/claude-code-linux-x64/claude"],
        "codex": [node, (modules / ".bin/codex").resolve()],
        "gemini": [node, (modules / ".bin/gemini").resolve()],
        "opencode": [modules / "opencode-linux-x64/bin/opencode"],
        "qwen": [node, (modules / ".bin/qwen").resolve()],
        "copilot": [modules / "@github/copilot-linux-x64/copilot"],
    }[agent]
    project.profile = f"[agents.{agent}]\ncommand = {json.dumps(list(map(str, command)))}\n"
    if agent == "gemini":
        project.profile += 'model = "gemini-2.5-flash"\n'  # or it first asks a model to choose one
    project.settings(project.profile)
    for folder, name, text in [
        (".codex", "config.toml", CODEX_CONFIG.format(url=model.url)),
        (".gemini", "settings.json", json.dumps(GEMINI_SETTINGS)),
        (".config/opencode", "opencode.json", json.dumps(opencode_settings(model.url))),
    ]:
        (project.stage / folder).mkdir(parents=True)
        (project.stage / folder / name).write_text(text)
    del cli.env["OUTLIVE_STORE"]  # as most users have it
    cli.env |= {
        "PATH": f"{project.bin}:/usr/bin:/bin",  # for their shells; they are run by full path
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DUMMY_KEY": "dummy",
        "GOOGLE_GEMINI_BASE_URL": model.url,
        "GEMINI_API_KEY": "dummy",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "OPENAI_API_KEY": "dummy",
        "OPENAI_MODEL": "scripted",
        "QWEN_USAGE_STATISTICS_ENABLED": "false",
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{model.url}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "scripted",
    }
    return project
