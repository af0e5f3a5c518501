"""A copy of the project in which mutants are built."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from weave import Mutant, weave

ROOT = Path(__file__).resolve().parents[2]
OUTPUT = ROOT / "target" / "mutants"

PLAIN = ["--lib", "--test=pool", "--test=memory", "--test=host"]
LOOM = ["--no-default-features", "--lib", "--test=loom"]


def read_sources() -> dict[str, str]:
    return {str(path.relative_to(ROOT)): path.read_text() for path in ROOT.glob("src/**/*.rs")}


class BuildFailed(Exception):
    def __init__(self, errors: list[dict], log: str):
        super().__init__("".join(error["rendered"] for error in errors) or log)
        self.errors = errors


def places_of(span: dict | None) -> list[tuple[str, int]]:
    """The file and line of a span, and of each macro call that it came from."""
    if not span:
        return []
    return [
        (span["file_name"], span["line_start"]),
        *places_of((span["expansion"] or {}).get("span")),
    ]


class Workshop:
    def __init__(self, name: str, sources: dict[str, str], targets: list[str], opt_level: int):
        self.root, self.sources, self.targets = OUTPUT / name, sources, targets
        self.environment = os.environ | {
            "RUSTFLAGS": "--cap-lints=allow" + " --cfg=loom" * (targets is LOOM),
            "CARGO_PROFILE_MUTANTS_OPT_LEVEL": str(opt_level),
            "CARGO_TARGET_DIR": str(self.root / "target"),
        }
        ignored = shutil.ignore_patterns(".*", "target", "build", "dist", "bench")
        shutil.copytree(ROOT, self.root, ignore=ignored, dirs_exist_ok=True)

    def build(self, changed: dict[str, str]) -> dict[str, Path]:
        """Gives each test program by its target's name, and the C library as `library`."""
        for file, text in (self.sources | changed).items():
            if not (path := self.root / file).exists() or path.read_text() != text:
                path.write_text(text)
        command = ["cargo", "test", "--locked", "--no-run", "--profile=mutants", *self.targets]
        built = subprocess.run(
            [*command, "--message-format=json"],
            cwd=self.root,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        reports = [json.loads(line) for line in built.stdout.splitlines()]
        if built.returncode:
            messages = [report["message"] for report in reports if "message" in report]
            raise BuildFailed([m for m in messages if m["level"] == "error"], built.stderr)
        programs = {}
        for report in reports:
            if report.get("executable"):
                programs[report["target"]["name"]] = Path(report["executable"])
            for file in report.get("filenames", []):
                if file.endswith("liboxpool.so"):
                    programs["library"] = Path(file)
        return programs

    def build_alone(self, mutant: Mutant) -> dict[str, Path] | None:
        """Gives nothing for a mutant that does not compile."""
        source = self.sources[mutant.file]
        try:
            return self.build({mutant.file: mutant.applied(source, range(len(source)))})
        except BuildFailed as failure:
            if not any(error["spans"] for error in failure.errors):
                raise
            return None

    def build_woven(self, mutants: list[Mutant]) -> tuple[dict[str, Path], dict[Mutant, int]]:
        """Leaves out mutants until the rest compile, and gives the flag of each that is left."""
        while True:
            changed, lines, flags = {}, {}, {}
            for file, source in self.sources.items():
                text, its_lines, its_flags = weave(source, [m for m in mutants if m.file == file])
                changed[file] = text
                lines |= its_lines
                flags |= its_flags
            changed["src/lib.rs"] += "mod switch;\n"
            changed["src/switch.rs"] = Path(__file__).with_name("switch.rs").read_text()
            try:
                return self.build(changed), flags
            except BuildFailed as failure:
                spans = [s for error in failure.errors for s in error["spans"] if s["is_primary"]]
                places = {place for span in spans for place in places_of(span)}
                viable = [m for m in mutants if places.isdisjoint((m.file, n) for n in lines[m])]
                if viable == mutants:
                    sys.exit(f"the woven copy does not compile:\n{failure}")
                mutants = viable
