"""Plans: tasks written in a file, and loading them into a graph, all or nothing.

plan        a plan as it was read
reading     telling which kind a file is
documents   reading a user's file, with errors that name the field
toml_plan   Outlive's own plan file
importers   other tools' files
loader      checking a plan, and storing it
changes     loading a plan again
reimport    loading an import again, after both sides may have moved on
dry_run     a dry run
report      what a load did
"""

from outlive.plans.loader import load
from outlive.plans.plan import Plan, PlannedTask
from outlive.plans.reading import read_plan
from outlive.plans.report import LoadReport

__all__ = ["LoadReport", "Plan", "PlannedTask", "load", "read_plan"]
