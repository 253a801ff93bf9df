"""An attempt at a task: a lease joined to a job. Workers and landing both work with one.

attempt   Attempt, and Worker, which does its work
endings   what a process's exit means for its task
command   the worker for a plain program
brief     what an attempt is told
borrowed  lending a folder to a coding agent, and taking out what is no part of its work
site      the folders and the environment that a workspace's jobs get
logs      reading what an attempt printed
"""

from outlive.attempt.attempt import Answerer, Attempt, Worker
from outlive.attempt.endings import Ended, Halt

__all__ = ["Answerer", "Attempt", "Ended", "Halt", "Worker"]
