import pytest

from outlive.attempt.brief import DATA_BYTES, as_text, brief_for


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
@pytest.mark.parametrize("blockers", [3, 200])
def test_results_are_cut_to_32_kb_in_all_and_a_short_one_stays_whole(graph, blockers):
    ids = []
    with graph.transaction():
        for n in range(blockers):
            ids.append(graph.claim(graph.create(f"b{n}").id, "w").id)
            graph.complete(ids[-1], "w", "short and whole" if n == 1 else "é" * 50_000)
    graph.create("join", blocked_by=ids)
    text = as_text(brief_for(graph, graph.acquire("w")))
    data = text[text.index("<data>") :]
    assert 0.9 * DATA_BYTES < len(data.encode()) <= DATA_BYTES
    assert "short and whole" in data
    assert "[cut]" in data
