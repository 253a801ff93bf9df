"""The coding agents that Outlive knows by name."""

from outlive.coding import acp, builtin, claude, codex, gemini

PRESETS = {
    "claude": claude.PRESET,
    "codex": codex.PRESET,
    "gemini": gemini.PRESET,
    "opencode": acp.OPENCODE,
    "qwen": acp.QWEN,
    "copilot": acp.COPILOT,
    "builtin": builtin.PRESET,
}
