import outlive
from outlive.run import Orchestrator
from outlive.store import JsonTaskStore, open_store


def test_the_default_store_and_the_orchestrator_are_found_in_their_packages(workspace):
    with outlive.open(workspace) as graph:
        assert isinstance(open_store(graph.workspace, None), JsonTaskStore)
    assert Orchestrator.__module__ == "outlive.run.orchestrator"
