"""Running one process tree: its guardian, its log, and cancelling it. It knows nothing of tasks.

job        processes that run one after another, and how each ended
site       what all the jobs of one program share
link       this process's end of one guardian
guardian/  the parent of a job's processes, which outlives this process just long enough
logs       reading what a job printed
"""

from outlive.process.job import Cancelled, Exit, Job
from outlive.process.site import Site

__all__ = ["Cancelled", "Exit", "Job", "Site"]
