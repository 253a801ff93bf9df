"""Breaking things, and checking what follows. Nothing here repairs anything.

trial        runs a plan or a Python function under faults, and reports
faults       which fault strikes which task, and when, from a seed
injector     follows the history, and strikes
scratch      the graph that a trial runs in
fleet        a trial's supervisors and their agents, which are all that it signals
calls        a call of a Python function, and the worker that makes it
repository   the clone in which worktrees land, and the check of what landed
history      the checker: a pure function of the events and the tasks' blockers
"""

from outlive.chaos.calls import FunctionCall
from outlive.chaos.faults import Fault, schedule
from outlive.chaos.history import Violation, check_graph, check_history
from outlive.chaos.injector import Injected, Observer
from outlive.chaos.scratch import Setup
from outlive.chaos.trial import Report, Trial

__all__ = [
    "Fault",
    "FunctionCall",
    "Injected",
    "Observer",
    "Report",
    "Setup",
    "Trial",
    "Violation",
    "check_graph",
    "check_history",
    "schedule",
]
