"""The guardian: a small process for each worker slot, which is the parent of that slot's agents.

It exists so that no promise about processes rests on the supervisor being alive or awake.

- When its socket closes, the supervisor is dead, and it kills every descendant.
- When the lease is about to lapse unrenewed, it freezes them.
- It shares the holder's lock, so that nobody takes the supervisor for gone before they are.
- It holds the task's fence, so that a successor on this machine waits until they are gone.

There is one for each worker, so it is run without the rest of Outlive, and imports little.

main    the loop, and one attempt's processes in turn
wire    messages to and from the supervisor
tree    signalling every process of an attempt
fence   one lock for each running task
log     the capped log
mask    keeping the store's password out of it
"""
