"""Coding agents: programs that talk to a model, and say that they are done through a tool.

preset                  how to start one, as data; stream: how to read what it prints
claude, codex, gemini   a preset and a stream each
builtin                 the same, for `outlive agent`
agent                   one attempt: start or resume, remind, judge
permissions             the commands that it may run
lending                 a settings file that is changed only while the agent runs
"""

from outlive.coding import builtin, claude, codex, gemini

PRESETS = {
    "claude": claude.PRESET,
    "codex": codex.PRESET,
    "gemini": gemini.PRESET,
    "builtin": builtin.PRESET,
}
