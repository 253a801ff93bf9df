"""A git worktree for each task, and one branch for each plan, on which checked work lands.

A task's way
delivery       prepare its worktree, have its work checked, land it, clean up
progress       what the ledger keeps of that, so that a successor carries on
blockers       the landed work that it must start on top of
gate           the rules, its own check and the reviewer
rules          the flags that an agent's change can get; protection: what defines the checks
stash          an agent's use of the user's stash

The queue
queue          attempts wait here; when a batch starts, who is blamed, when it pauses
turn           the lock that the queues of a repository share
batch          stack, check once, land in one move
search         finding the change at fault
reservations   the files of a task that is resolving a conflict
verifier       the plan's check, in a clean worktree; checks: running any check
chores         what `reject` and `sync` put through it

Git
opening        the parts that a plan's attempts share
repository     the user's repository; branch: a plan's, here or on a remote
changes        merging without a worktree; trailers: which task made a commit
worktree       a worktree's folder; state_files: what state it is in
folders        copying, measuring and removing folders
spares         in a large repository, the files of finished worktrees, for the next
work           its one commit, and its conflicts
setup          the plan's `setup`; submodules: what git does not do for them
cleanup        removing it, and saving what git ignores; untracked: whose those files are
git            running git, and syncing what it wrote

For people
review         what each task did; leftovers: what `prune` may remove
gone           landed work that no branch has any more

Git is killed with its supervisor, so each step can be cut off anywhere and done again.
"""
