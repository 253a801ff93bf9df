"""The guardian: a small process for each worker, which is the parent of its jobs' processes.

It exists so that no promise about processes rests on the supervisor being alive or awake.

- When its socket closes, the supervisor is dead, and it kills every descendant.
- When the supervisor stops putting it off, it freezes them.
- It shares the supervisor's life lock, so that nobody takes it for gone before they are.
- It holds the job's fence, so that a successor on this machine waits until they are gone.

There is one for each worker, so it is run without the rest of Outlive, and imports little.

main    the loop, and one job's processes in turn
wire    messages to and from the supervisor
tree    signalling every process of a job
family  finding those that are not below the guardian
system  where Linux and macOS differ
fence   one lock for each running job
output  what a process prints
log     the capped log
mask    keeping the store's password out of it
"""
