"""Turns cargo-mutants' list into source: one mutant alone, or many behind a run-time switch."""

import json
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

QUALIFIER = r'(?:pub\S*|const|unsafe|extern "\S+") '
# Up to the first brace that is not that of a parameter's pattern.
SIGNATURE = re.compile(rf"^ *((?:{QUALIFIER})*fn (?:[^{{]|\{{[^{{}}]*\}}:)*)\{{", re.MULTILINE)


@dataclass(frozen=True)
class Mutant:
    number: int
    name: str
    # What the list of equivalents calls it. It has no line numbers, since they move.
    key: str
    file: str
    span: range
    replacement: str
    # The body of the outermost function around it, if that can hold a switch.
    body: range | None

    def applied(self, source: str, part: range) -> str:
        before, after = source[part.start : self.span.start], source[self.span.stop : part.stop]
        return before + self.replacement + after


def offsets(source: str, span: dict[str, dict[str, int]]) -> range:
    lines = source.splitlines(keepends=True)
    ends = (span["start"], span["end"])
    return range(*(sum(map(len, lines[: at["line"] - 1])) + at["column"] - 1 for at in ends))


def switchable_body(source: str, function: range) -> range | None:
    signature = SIGNATURE.search(source, source.rfind("\n", 0, function.start) + 1)
    assert signature
    # The arms of a match need one type, and a constant has no run time.
    if re.search(r"const (unsafe )?fn|\) -> \(?impl ", signature[1]):
        return None
    return range(signature.end() - 1, function.stop)


def list_mutants(root: Path, sources: dict[str, str]) -> list[Mutant]:
    listing = subprocess.check_output(["cargo", "mutants", "--list", "--json"], cwd=root)
    entries = json.loads(listing)
    functions = defaultdict(set)
    for entry in entries:
        if entry["function"]:
            functions[entry["file"]].add(offsets(sources[entry["file"]], entry["function"]["span"]))
    mutants = []
    for number, entry in enumerate(entries, start=1):
        file, replacement = entry["file"], entry["replacement"]
        source = sources[file]
        span = offsets(source, entry["span"])
        around = [function for function in functions[file] if span.start in function]
        body = switchable_body(source, max(around, key=len)) if around else None
        change = entry["name"].split(": ", 1)[1]
        if entry["genre"].endswith("Operator"):
            before = source[: span.start].rpartition("\n")[2]
            after = source[span.stop :].partition("\n")[0]
            change = (
                f"{before}[{source[span.start : span.stop]} to {replacement or 'nothing'}]{after}"
            )
        key = f"{file}: {change.strip()}"
        mutants.append(Mutant(number, entry["name"], key, file, span, replacement, body))
    return mutants


def weave(source: str, mutants: list[Mutant]) -> tuple[str, dict[Mutant, range], dict[Mutant, int]]:
    """Makes each function a match with a whole copy of its body for each mutant.

    Also gives the lines of each copy, and the flag that tells whether it was reached.
    """
    by_body = defaultdict(list)
    for mutant in mutants:
        by_body[mutant.body].append(mutant)
    woven, position, lines, flags = "", 0, {}, {}
    for body, inside in sorted(by_body.items(), key=lambda pair: pair[0].start):
        woven += source[position : body.start]
        woven += f"{{ match crate::switch::chosen({inside[0].number}) {{\n"
        for mutant in inside:
            first = woven.count("\n") + 1
            woven += f"{mutant.number} => {mutant.applied(source, body)}\n"
            lines[mutant], flags[mutant] = range(first, woven.count("\n") + 1), inside[0].number
        woven += f"_ => {source[body.start : body.stop]} }} }}"
        position = body.stop
    # Copies that were inlined into copies would take hours to compile.
    return re.sub(r"#\[inline(\(always\))?\]", "", woven + source[position:]), lines, flags
