from support.projects import folder, night, project, store  # noqa: F401
