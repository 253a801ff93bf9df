"""Frozen records and the rules that move them. No I/O and no clock.

errors   what a refusal looks like
values   limits, and the checks on ids, text and JSON
task     Task, the six fields that people see; Spec, all that defines a task
state    State, where a task stands; the terms of a lease; how an attempt ends
policy   RestartPolicy
limits   how many tasks may run at once, or start in a period
rules    every transition, as a function from a State to the next
cycles   finding a cycle without recursion
events   the history
reasons  the parts of a reason: its headline, its details and its advice
wording  amounts and lists, spelt for people
"""
