"""The board: a live page of the graph, served on loopback.

mirror    a small copy of the graph that reads, and hands out, only what changed
rows      a task, as the mirror keeps it
timeline  the recent attempts, as the mirror keeps them
feed      the one thread that keeps the mirror fresh for every open page
detail    one task in full, and why a task is held
logs      the logs that pages have open
terminal  a program's output, as a terminal would leave it
review    what each task did, as the review shows it
diffs     a git diff, as files of numbered lines
actions   what a person can do from the page
decisions the actions that take a while: Reject, Land and Sync
guard     who may ask: the token, Host and Origin
app       the routes
server    the socket and uvicorn
static/   the page; main.js has its map
"""
