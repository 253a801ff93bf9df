"""Durable Python functions. After a crash a function runs again, and its steps are read back.

app         App: registering functions; submit, result, run and serve
context     Context: step, call, map, ask, sleep and measure
function    one task function, and how a call of it is written down
codecs      values to JSON and back, by their annotations
identity    how a replay knows a step again
marks       noticing that a replay has swapped the objects of like steps
order       handing a replay its values in their first order
execution   one attempt: its steps, and how it ends
waits       what its branches wait for, and when it is put aside
worker      taking tasks, starting them, and reporting their ends
writer      the thread that reaches the store, where many tasks share each commit
loading     importing a user's module for its Apps
threads     threads for plain steps
"""

from outlive.functions.app import App, Submitted
from outlive.functions.context import Context

__all__ = ["App", "Context", "Submitted"]
