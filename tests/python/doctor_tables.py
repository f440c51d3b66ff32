"""Writes the doctor's tables as Markdown. As a program, it rewrites them in the pages that hold them."""

import subprocess
from collections import defaultdict

from conformance import with_part
from harness import KILN, ROOT

PAGES = [ROOT / "docs" / "troubleshooting.md", ROOT / "docs" / "tensorrt-limits.md"]
SHOWN_PATTERNS = 2


def table(head, rows):
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [head, ["---"] * len(head), *rows])


def listed(words):
    return ", ".join(words.split())


def capitalised(text):
    return text[:1].upper() + text[1:]


def message_row(patterns, code, cause, remedy):
    shown = ", ".join(f"`{pattern}`" for pattern in patterns.split("|")[:SHOWN_PATTERNS])
    return [shown, f"`{code}`", capitalised(cause), capitalised(remedy.replace("{}", ""))]


def parts():
    rows = defaultdict(list)
    for line in subprocess.check_output([KILN.with_name("doctor_tables")], text=True).splitlines():
        name, *cells = line.split("\t")
        rows[name].append(cells)

    def limits(name, what):
        return table(
            ["Operator", what, "Releases", "Code", "Repair"],
            [
                [listed(ops), form, releases, f"`{code}`", capitalised(repair)]
                for ops, form, releases, code, repair in sorted(rows[name], key=lambda row: row[0].lower())
            ],
        )

    available = {
        name: table(["Releases", name.capitalize()], [[releases, listed(names)] for releases, names in rows[name]])
        for name in ("operators", "plugins", "types")
    }
    return available | {
        "forms": limits("forms", "Form"),
        "operands": limits("operands", "Types"),
        "constants": table(
            ["Operator", "Input", "Releases"],
            [[listed(ops), role, releases] for ops, role, releases, *_ in rows["constants"]],
        ),
        "messages": table(["Message", "Code", "Cause", "Remedy"], [message_row(*row) for row in rows["messages"]]),
        "decompositions": ", ".join(name for [name] in rows["decompositions"]) + "\n",
    }


def current_text(page):
    text = page.read_text()
    for name, content in parts().items():
        text = with_part(text, name, content)
    return text


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(current_text(page))
