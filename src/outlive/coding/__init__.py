"""Coding agents: programs that talk to a model, and say that they are done through a tool.

preset                  how to start one, as data; stream: how to read what it prints
claude, codex, gemini   a preset and a stream each
builtin                 the same, for `outlive agent`
acp                     the same, for the Agent Client Protocol, which `bridge` speaks for them
catalog                 those presets, by name
permissions             what an agent may do unasked
program                 one process of an agent, and the check of its sandbox
dialogue                a conversation inside an attempt, with its cost and its rate limits
agent                   doing a task: brief the agent, remind it once, judge how it ended
instructions            the part of its brief that says how to work
reviewer, planner       agents that only read
budget, spending        what a plan may spend, and what each attempt did
prices                  the cost of requests that a killed process never reported
pauses                  the models that have met a rate limit
"""
