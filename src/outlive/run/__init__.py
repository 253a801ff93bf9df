"""`outlive run`: real processes, in dependency order, through crashes.

supervisor     builds the components of a run, and runs them to the end
orchestrator   starts components in order and stops them in reverse
scheduler      reports ended attempts and leases the next tasks, in one commit
watchman       wakes on changes; requeues dead holders' tasks
presence       tells other processes and machines about this run
roster         which profile takes which task
crew, slot     a thread and a guardian process for each worker
guardian/      the agent's parent, which outlives the supervisor just long enough
attempt        what a runner works with; brief: what the agent is told
gate           the runner: a worker, then its checks
shell, coding/ the workers: a plain command, a coding agent
worktrees/     a folder for each task, and one commit for its work
preflight      the branch and the base, before the first attempt
brakes, pauses, spending   caps, rate limits and costs
report         what each task took, and where its work is
standing       what is unfinished, why, and what to type next
logs           reading what an attempt printed
settings       outlive.toml
"""

from outlive.run.orchestrator import Orchestrator

__all__ = ["Orchestrator"]
