"""`outlive run`: real processes, in dependency order, through crashes.

assembly        builds a run from its settings, and runs it to its end
plan_settings   the settings that a plan keeps
plan_setup      what one plan is run with; profiles: its agents
preflight       a plan's branch and base, before its first attempt
pipeline        one attempt, from top to bottom

supervisor      the components of a run; orchestrator starts and stops them
scheduler       reports ended attempts and leases the next tasks, in one commit
routing         which tasks this run can take, and who gets each
pool            a thread and a guardian for each attempt
rescuer         wakes on changes, and requeues dead holders' tasks
presence        tells other processes and machines about this run
notify          tells a person's command of questions, holds and the end
detach          a run that outlives its terminal

status          what is unfinished, why, and what to type next
report          what each task took, for the end of a run
decisions       `reject`, `land` and `sync`, each as a run of one task
planning        `outlive plan`: an agent writes a plan
prune           removing what finished work left behind
"""

from outlive.run.orchestrator import Orchestrator

__all__ = ["Orchestrator"]
