"""Tests every mutant that cargo-mutants finds in the core, or those that match an argument.

It fails if one survives that `equivalent.txt` does not list, or if a listed one is caught or gone.
"""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from judge import EQUIVALENT, Judge, Test, c_tests, rust_tests
from weave import Mutant, list_mutants
from workshop import LOOM, OUTPUT, PLAIN, ROOT, Workshop, read_sources

UNVIABLE, SURVIVES = "does not compile", "SURVIVES"


def in_parallel(action: Callable, items: Iterable, jobs_for_each_cpu: int = 1) -> None:
    with ThreadPoolExecutor(jobs_for_each_cpu * len(os.sched_getaffinity(0))) as threads:
        list(threads.map(action, items))


def woven_judge(shop: Workshop, mutants: list[Mutant], more_tests: list[Test]) -> Judge:
    programs, flags = shop.build_woven([mutant for mutant in mutants if mutant.body])
    judge = Judge(programs, flags, rust_tests(programs) + more_tests)
    in_parallel(judge.survey, judge.tests)
    return judge


def main(pattern: str = "") -> int:
    sources = read_sources()
    every_mutant = list_mutants(ROOT, sources)
    mutants = [mutant for mutant in every_mutant if re.search(pattern, mutant.name)]
    if not mutants:
        sys.exit(f"no mutant matches {pattern!r}")
    verdicts: dict[Mutant, str] = {}

    def record(mutant: Mutant, verdict: str | None) -> None:
        verdicts[mutant] = verdict or SURVIVES
        print(f"{mutant.name}\n    {verdicts[mutant]}", flush=True)

    def unexplained() -> list[Mutant]:
        return [m for m in mutants if verdicts[m] == SURVIVES and m.key not in EQUIVALENT]

    shop_for_one = Workshop("alone", sources, PLAIN, opt_level=0)
    judge = woven_judge(Workshop("woven", sources, PLAIN, opt_level=1), mutants, c_tests())
    verdicts |= dict.fromkeys(mutants, UNVIABLE)

    def judge_those_built_alone() -> None:
        for mutant in mutants:
            if not mutant.body and (programs := shop_for_one.build_alone(mutant)):
                record(mutant, judge.catcher(mutant, programs))

    with ThreadPoolExecutor(1) as thread:
        alone = thread.submit(judge_those_built_alone)
        # Most hangs sleep, so there are more jobs than CPUs.
        in_parallel(lambda mutant: record(mutant, judge.catcher(mutant)), judge.flags, 2)
        alone.result()
    judge.remember()

    # The models take a minute, so they come last and see only what is left.
    if left := [mutant for mutant in unexplained() if mutant.body]:
        judge = woven_judge(Workshop("loom", sources, LOOM, opt_level=2), left, [])
        verdicts |= dict.fromkeys(left, UNVIABLE)
        in_parallel(
            lambda m: record(m, (how := judge.catcher(m)) and f"{how} under loom"), judge.flags
        )
        judge.remember()

    report = "".join(f"{mutant.name}\t{verdicts[mutant]}\n" for mutant in mutants)
    (OUTPUT / "verdicts.tsv").write_text(report)
    for verdict, count in Counter(map(kind_of, verdicts.values())).most_common():
        print(f"{count:5} {verdict}")
    not_surviving = {m.key for m in mutants} - {m.key for m in mutants if verdicts[m] == SURVIVES}
    faults = [f"survives: {mutant.key}" for mutant in unexplained()]
    faults += [f"listed, but does not survive: {key}" for key in EQUIVALENT & not_surviving]
    faults += [f"listed, but gone: {key}" for key in EQUIVALENT - {m.key for m in every_mutant}]
    print(*faults, sep="\n")
    return bool(faults)


def kind_of(verdict: str) -> str:
    if verdict in (UNVIABLE, SURVIVES):
        return verdict
    if verdict.endswith("under loom"):
        return "caught under loom"
    language = "C or C++" if verdict.startswith("test-") else "Rust"
    return f"caught by a test in {language} that {verdict.rpartition(' ')[2]}"


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
