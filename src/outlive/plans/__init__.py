"""Plans: tasks written in a file, and loading them into a graph, all or nothing.

plan        a plan as it was read
reading     telling which kind a file is
documents   reading a user's file, with errors that name the field
toml_plan   Outlive's own plan file
for_each    one task for each item
importers   other tools' files
loader      a load, from start to end
drafting    checking a plan, and making its definitions
changes     what a file has changed in a task since its last load
reloading   bringing the graph into line with those changes
dry_run     a dry run
report      what a load did
sources     the file that a plan came from, and its context
sweeps      how far each `for_each` has got
"""

lazy from outlive.plans.loader import check_plan, load
lazy from outlive.plans.plan import Plan, PlannedTask
lazy from outlive.plans.reading import read_plan
lazy from outlive.plans.report import LoadReport
lazy from outlive.plans.sources import has_changed, source_of

__all__ = [
    "LoadReport",
    "Plan",
    "PlannedTask",
    "check_plan",
    "has_changed",
    "load",
    "read_plan",
    "source_of",
]
