"""An attempt at a task, as those who do its work and land it see it."""
