"""Every part of a change is shown to its reviewer."""

from outlive.board import diffs
from outlive.board.diffs import files_of
from support.coding import Project
from support.graphs import only


def shown(diff):
    return {
        file.path: [(line.sign, line.text, line.new or line.old) for line in file.lines]
        for file in files_of(diff)
    }


@only("files")
def test_each_kind_of_change_that_git_reports(cli, workspace, tmp_path):
    numbers = "".join(f"{n}\n" for n in range(1, 10))
    files = {"edited": numbers, "gone": "-- a comment\n", "old name": "same\n", "tool": "run\n"}
    project = Project(cli, tmp_path / "stage").init(**files)
    (workspace / "edited").write_text(numbers.replace("9\n", "nine\u202e\x1b"))
    (workspace / "gone").unlink()
    (workspace / "old name").rename(workspace / "new name")
    (workspace / "tool").chmod(0o755)
    (workspace / "picture").write_bytes(b"\0\1")
    project.git("add", "-A")
    found = shown(project.git("diff", "--cached", "--unified=1") + "\n")
    assert found.pop("edited") == [
        ("@", "⋯ ", None),
        (" ", "8", 8),
        ("-", "9", 9),
        ("+", r"nine\u202e\x1b", 9),
        ("@", " No newline at end of file", None),
    ]
    assert {path: lines[-1][1] for path, lines in found.items()} == {
        "gone": "-- a comment",
        "new name": "rename to new name",
        "picture": "Binary files /dev/null and b/picture differ",
        "tool": "new mode 100755",
    }


def test_what_cannot_be_parsed_is_shown_as_it_came():
    diff = "diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1,5 +1,5 @@\n+cut short\n"
    assert shown(diff)["diff --git a/x b/x"][-1] == ("@", "+cut short", None)


def test_a_huge_diff_says_how_much_is_left_out(monkeypatch):
    monkeypatch.setattr(diffs, "MOST_LINES", 3)
    diff = "diff --git a/{0} b/{0}\n--- a/{0}\n+++ b/{0}\n@@ -1 +1 @@\n-a\n+b\n"
    files = files_of("".join(map(diff.format, "xyz")))
    assert [(len(file.lines), file.left_out) for file in files] == [(2, 0), (1, 1), (0, 2)]
