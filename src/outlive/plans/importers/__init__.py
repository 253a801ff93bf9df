"""Other tools' task files. An importer reads one into Items, and `normalize` makes them a Plan.

items       what an importer hands over, and helpers for loosely typed JSON
normalize   the rules that all imports share: containers, unknown blockers, repeated ids
edges       leaving out the edges that would close a cycle

beads, claude_code, github, ralph, task_master   one importer each
checklist   every Markdown kind
markdown    a Markdown file as sections of boxes
mentions    the ids and the order that a checklist's text states
"""
