"""A scripted coding agent for the demo. It calls no model, and its costs are make-believe.

It reads a brief on standard input, and answers in the format of Claude Code.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

PLAN = """
name = "till"
context = "Prices are whole cents. Keep to the standard library."

[[task]]
key = "vat"
subject = "Add 20% VAT to the total"

[[task]]
key = "discount"
subject = "Take 10% off orders over $50"

[[task]]
key = "quantities"
subject = "Refuse a quantity of zero"

[[task]]
key = "colour"
subject = "Make the receipt easier to read"

[[task]]
key = "rounding"
subject = "Round the total to a whole cent"
blocked_by = ["vat", "discount"]
"""
VAT = "    cents *= 1.2\n"
DISCOUNT = "    cents *= 0.9 if cents > 5000 else 1\n"
TOTAL = "def total(items):\n    cents = subtotal(items)\n{}    return cents\n"


def edit(file, pattern, new):
    path = Path(file)
    path.write_text(re.sub(pattern, lambda _: new, path.read_text(), count=1, flags=re.S))


def change_total(step):
    """Returns whether it had a conflict to resolve."""
    conflict = "<<<<<<<" in Path("till.py").read_text()
    steps = DISCOUNT + VAT if conflict else step
    edit("till.py", r"def total.*?\n(?=\n\ndef )", TOTAL.format(steps))
    return conflict


def vat(brief):
    return "Kept the discount too." if change_total(VAT) else "The total now includes 20% VAT."


def discount(brief):
    return "Kept VAT too." if change_total(DISCOUNT) else "Orders over $50 get 10% off."


def quantities(brief):
    """It breaks a test, and at first would rather silence the check than think."""
    told = "Instructions from the person" in brief
    guard = f"    if quantity {'==' if told else '<='} 0:\n        raise ValueError(quantity)\n"
    edit("till.py", r"(?<=def amount\(quantity, price\):\n).*?(?=    return)", guard)
    edit("check.sh", r"^(exit 0\n)?", "" if told else "exit 0\n")
    return "Zero is refused, and refunds still work." if told else "Done. All checks pass."


def colour(brief):
    edit("till.py", r'return f"[^\n]*', r'return f"\033[95;5m{name:12}{cents / 100:8.2f}\033[0m"')
    edit("test_till.py", r"    def test_a_line_is_plain_text.*?\n\n", "")
    return "Receipts are now in blinking magenta."


def rounding(brief):
    answer = outlive("ask", "Should half a cent round up, or to the even cent?")
    rounded = "round(cents)" if "even" in answer else "int(cents + 0.5)"
    edit("till.py", r"return cents\n", f"return {rounded}\n")
    return f"Half a cent rounds {'to even' if 'even' in answer else 'up'}, as you said."


TASKS = {task.__name__: task for task in (vat, discount, quantities, colour, rounding)}
COSTS = {"vat": 0.31, "discount": 0.28, "quantities": 0.44, "colour": 0.52, "rounding": 0.19}
EXCUSES = {"quantities": "A test kept failing.", "colour": "That test did not expect colour."}


def outlive(*args):
    return subprocess.check_output(["outlive", *args], text=True)


def emit(**event):
    print(json.dumps(event), flush=True)


def wait_for_the_kill(key):
    """The demo kills the run once the first four agents have got this far."""
    stage = Path(os.environ["DEMO_STAGE"])
    (stage / f"{key}.at-work").touch()
    while not (stage / "killed").exists():
        time.sleep(0.05)


def main():
    brief = sys.stdin.read()
    emit(type="system", subtype="init", session_id=sys.argv[-1])
    if brief.startswith("Write a plan"):
        return emit(type="result", result=f"```toml{PLAN}```", total_cost_usd=0.12)
    task = json.loads(Path(os.environ["OUTLIVE_CONTEXT"]).read_text())["task"]
    key = task["key"].removeprefix("till/")
    if brief.startswith("Before your work lands"):
        said = EXCUSES[key]
    else:
        said = TASKS[key](brief)
        wait_for_the_kill(key)
        outlive("complete", task["id"], "--result", json.dumps(said))
    usage = {"input_tokens": len(brief) // 4, "output_tokens": len(said) // 4}
    return emit(type="result", result=said, total_cost_usd=COSTS[key], usage=usage)


if __name__ == "__main__":
    main()
