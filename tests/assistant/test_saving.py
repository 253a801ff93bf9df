from outlive.agents import CognitiveState, SpawnSpec
from outlive.assistant.conversation import Conversation, ModelAnswer, Prompt, ToolCall, ToolResult
from outlive.store.sqlite_connection import SqliteConnection


def test_a_late_step_writes_no_more_than_an_early_one(graph, monkeypatch):
    written, insert = [], SqliteConnection.insert

    def counting(self, table, columns, rows):
        written.append(len(repr(rows)))
        insert(self, table, columns, rows)

    agent = graph.agents.spawn()
    monkeypatch.setattr(SqliteConnection, "insert", counting)
    with Conversation.open(graph, agent.id) as conversation, graph.transaction():
        for _ in range(200):
            conversation.add(ToolResult("id", "read_file", "x" * 1000))
    assert len(written) == 200 and max(written) < 1200


def test_open_calls_are_found_even_if_their_ids_are_all_the_same(graph):
    agent = graph.agents.spawn(SpawnSpec(cognitive=CognitiveState(["another kind of agent's"])))
    wanted = tuple(ToolCall("0", name, "{}") for name in "abc")
    with Conversation.open(graph, agent.id) as conversation:
        for step in (Prompt("go"), ModelAnswer("", wanted, {}), ToolResult("0", "a", "ok")):
            conversation.add(step)
    with Conversation.open(graph, agent.id) as again:
        assert again.steps == conversation.steps
        assert again.unanswered == wanted[1:]
