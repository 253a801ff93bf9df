"""The operations on a graph. Each is one transaction: read, ask the rules, write, log.

handle       Graph, which checks arguments and opens the transaction
reader       the part of Graph that only reads
controls     the part with which people steer
lease        Lease, a holder's handle on one task
lookup       finding a task by id, key or prefix
shape        adding, redefining and removing tasks
completion   what follows from a completed task
claims       plain claims, and writes made by name
leases       granting, renewing, ending and requeueing leases
dispatch     the one rule: report what ended, choose what is next, grant it
limits       keeping to the limits that tasks use
steering     what only people do: hold, retry, skip
messages     questions, answers, and what people tell a task
redo         doing a completed task again
steps        the stored steps of Python functions
calls        their children, their answers, and how a call has turned out
adoption     taking in edits made to task files
views        reading
results      streaming completed tasks' results
measures     how good a result is, and a task's params
pruning      deleting what is kept for finished work; plan_removal deletes a plan
heartbeat    renewing a runtime's leases in the background
worker       graph.work
signals      acting on Ctrl-C and SIGTERM from any thread
dump         the whole graph as a stream of lines
restore      filling an empty ledger from those lines
export       the lines as a file
migration    moving the graph to another store
"""

from outlive.graph.completion import Completion
from outlive.graph.handle import Graph, open_graph
from outlive.graph.lease import Lease

__all__ = ["Completion", "Graph", "Lease", "open_graph"]
