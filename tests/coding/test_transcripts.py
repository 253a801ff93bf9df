import json
from datetime import date, datetime, time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlive.attempt.borrowed import give_back, lent
from outlive.coding.catalog import PRESETS
from outlive.coding.stream import cause_of
from outlive.store.workspace import Workspace
from support.coding import works

_VOCABULARY = """type subtype message content item result error usage text role assistant user init
system tool_use tool_result item.completed turn.completed turn.failed thread.started session_id
thread_id rate_limit_event rate_limit_info total_cost_usd is_error stats"""
_WORDS = st.sampled_from(_VOCABULARY.split())
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | _WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_WORDS, inner, max_size=4),
    max_leaves=8,
)
_EVENTS = st.builds(lambda t, rest: rest | {"type": t}, _WORDS, st.dictionaries(_WORDS, _VALUES))


def test_a_followed_log_is_readable_text(folder):
    call = '{"type":"tool_use","name":"Bash","input":{"command":"make test"}}'
    use = f"""echo '{{"type":"assistant","message":{{"content":[{call}]}}}}'"""
    folder.plan(a=works(f"say 'Let me test.'; {use}; until_there go"))
    folder.cli("load", "plan.toml")
    folder.start()

    follower = folder.cli.start("logs", "a", "-f")

    lines = (line for line in follower.stdout if not line.startswith("outlive: "))
    assert [next(lines) for _ in range(3)][1:] == ["Let me test.\n", "> Bash make test\n"]
    (folder.stage / "go").touch()
    assert follower.wait(30) == 0


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
@given(events=st.lists(_EVENTS, max_size=4), cut=st.integers(0, 300))
def test_events_of_any_shape_split_anywhere_are_read_without_error(agent, events, cut):
    data = b"".join(json.dumps(event).encode() + b"\n" for event in events) + b"{\xff torn"
    whole, split = PRESETS[agent].stream(), PRESETS[agent].stream()

    text = whole.feed(data) + whole.close()

    assert split.feed(data[:cut]) + split.feed(data[cut:]) + split.close() == text
    assert text.endswith("torn\n")
    assert isinstance(whole.conversation, str | None)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("You\u2019ve hit your usage limit. Try again later.", "limited"),
        ("exceeded retry limit, last status: 429 Too Many Requests", "limited"),
        ("We\u2019re currently experiencing high demand", "limited"),
        ("Quota exceeded. Check your plan and billing details.", "broken"),
        ("unexpected status 401 Unauthorized", "broken"),
        ("Missing environment variable: `OPENAI_API_KEY`.", "broken"),
        ("[API Error: API key not valid. Please pass a valid API key.]", "broken"),
        ("[API Error: model: nonesuch not found]", "broken"),
        ("You hit your spend cap set by the owner of your workspace.", "broken"),
        ("To use Codex with your ChatGPT plan, upgrade to Plus: see the pricing page", "broken"),
        ("400 We've updated our Consumer Terms. Accept them to continue.", "broken"),
        ('Internal error: Slow down {"errorName":"APIError"}', "limited"),
        ("Connection failed: error sending request", "limited"),
        ("Prompt is too long", "error"),
        ("400 messages.401.content.0: `tool_use` ids must be unique", "error"),
        ("Invalid 'input[429].arguments': too long", "error"),
        ("Your input of 272,500 tokens exceeds the context window", "error"),
    ],
)
def test_the_programs_own_errors_are_told_apart(message, cause):
    assert cause_of(message) == cause


@pytest.mark.parametrize(
    ("advice", "day", "clock"),
    [
        ("Upgrade, or try again at Jul 2nd, 2031 8:19 PM.", date(2031, 7, 2), time(20, 20)),
        ("Try again at 12:05 AM.", None, time(0, 6)),
        ("Try again at Foo 2nd, 2031 8:19 PM.", None, None),
        ("Try again later.", None, None),
    ],
)
def test_codex_is_paused_until_the_minute_that_it_names_is_over(advice, day, clock):
    error = {"message": f"You\u2019ve hit your usage limit. {advice}"}
    stream, days = PRESETS["codex"].stream(), [day or date.today()]

    stream.feed(json.dumps({"type": "turn.failed", "error": error}).encode() + b"\n")

    days.append(day or date.today())
    assert stream.trouble == "limited"
    assert stream.lifts in [clock and datetime.combine(each, clock).timestamp() for each in days]


def test_claudes_tokens_include_sub_agents_the_cache_and_every_result():
    stream = PRESETS["claude"].stream()
    by_model = {"big": {"inputTokens": 1, "cacheReadInputTokens": 20}, "sub": {"outputTokens": 300}}
    result = {"type": "result", "usage": {"input_tokens": 1}, "result": "Done."}
    line = json.dumps(result | {"model_usage_since_last_result": by_model}) + "\n"
    stream.feed(line.encode() * 2)
    assert stream.usage.tokens == 2 * 321


@pytest.mark.parametrize("before", [None, b'\xef\xbb\xbf{\r\n// mine\r\n"url": "a://b"}\r\n'])
def test_a_settings_file_is_put_back_as_it_was_even_after_a_crash(workspace, before):
    file, state = workspace / ".gemini/settings.json", Workspace(workspace)
    if before:
        file.parent.mkdir()
        file.write_bytes(before)

    with lent(state, str(workspace), ".gemini/settings.json", ["PGPASSWORD"]):
        with lent(state, str(workspace), ".gemini/settings.json", ["PGPASSWORD"]):
            pass
        crashed = {p: p.read_bytes() for p in [file, *workspace.glob(".agent_tutorial/lent/*")]}
    during = json.loads(crashed[file])
    assert during["mcpServers"]["outlive"]["env"] == {"PGPASSWORD": "$PGPASSWORD"}
    assert during.get("url") == (before and "a://b")
    assert file.read_bytes() == before if before else not file.parent.exists()

    file.parent.mkdir(exist_ok=True)
    for path, data in crashed.items():
        path.write_bytes(data)
    give_back(state, str(workspace))
    assert file.read_bytes() == before if before else not file.parent.exists()


def test_an_agents_edit_of_that_file_is_kept(workspace):
    file = workspace / ".gemini/settings.json"
    with lent(Workspace(workspace), str(workspace), ".gemini/settings.json", []):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"edited": True}))
    assert json.loads(file.read_text()) == {"edited": True, "mcpServers": {}}
