# The plans' check, which the repository's own check.sh calls. It logs each tree that passes.
. "$STAND_INS/point.sh"
point in-check
tree=$("$REAL_GIT" rev-parse 'HEAD^{tree}') || exit 1
for bug in bugs/*; do
    [ ! -e "$bug" ] || grep -qx "# excuse ${bug#bugs/}" check.sh || { echo "error: $bug"; exit 1; }
done
[ -z "$(cat ports/* | sort | uniq -d)" ] || { echo "error: a port is taken twice"; exit 1; }
[ -e check.sh ] && echo "$tree" >>"$PASSED"
