# `point NAME` is a place where a command's trap can spring. Whoever springs it stands still there
# until the night lets it go on, or kills it.
point() {
    [ "$1" = "${TRAP_POINT:-}" ] || return 0
    echo >>"$TRAP.passed"
    [ "$(wc -l <"$TRAP.passed")" -ge "$TRAP_TIME" ] || return 0
    mv "$TRAP.set" "$TRAP.taken" 2>/dev/null || return 0
    echo $$ >"$TRAP.taken"
    mv "$TRAP.taken" "$TRAP.sprung"
    while [ -e "$TRAP.sprung" ] && [ ! -e "$TRAP.lifted" ]; do sleep 0.05; done
}
