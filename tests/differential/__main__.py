"""The long mode: `python -m tests.differential --programs 5000 --fixes 1000 --flow 2000`."""

import argparse
import sys
import tempfile
import textwrap
import traceback
from collections import Counter
from pathlib import Path

from tests.differential.comparison import (
    AGREEMENTS,
    Kind,
    Verdict,
    compare_findings,
    compare_fix,
    compare_safe_fixes,
)
from tests.differential.learning.comparison import compare_flow
from tests.differential.learning.programs import learning_programs
from tests.differential.sampling import distinct_programs
from tests.differential.shrinking import shrink


def _judged(compare, text, path):
    try:
        return compare(text, path)
    except Exception as error:
        return Verdict(Kind.CRASH, type(error).__name__, traceback.format_exc(limit=-3))


def _save(compare, text, verdict, path, destination):
    text = shrink(text, lambda smaller: _judged(compare, smaller, path)[:2] == verdict[:2])
    detail = textwrap.indent(_judged(compare, text, path).detail, "# ")
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.write_text(f"{text}{detail}\n", encoding="utf-8")


def survey(compare, count, uncounted, options, path, programs=distinct_programs):
    verdicts, counted, saved = Counter(), 0, 0
    for number, text in enumerate(programs(options.seed)):
        if counted == count:
            break
        verdict = _judged(compare, text, path)
        verdicts[verdict[:2]] += 1
        counted += verdict.kind not in uncounted
        if verdict.kind not in AGREEMENTS and saved < options.save:
            saved += 1
            name = f"{verdict.kind.name.lower()}_{options.seed}_{number}.py"
            _save(compare, text, verdict, path, options.output / name)
    for kind in Kind:
        rules = {rule: n for (other, rule), n in verdicts.most_common() if other is kind}
        if rules:
            split = ", ".join(f"{rule} {n}" for rule, n in rules.items() if rule)
            print(f"{sum(rules.values()):6} {kind}{split and f' ({split})'}")
    return all(kind in AGREEMENTS for kind, _ in verdicts)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("--programs", type=int, default=0, help="compare findings on this many")
    parser.add_argument("--fixes", type=int, default=0, help="try fixes on this many that fail")
    parser.add_argument("--safe-fixes", type=int, default=0, help="likewise, judge the safe ones")
    parser.add_argument("--flow", type=int, default=0, help="compare flow on this many that run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=int, default=20, help="shrink this many disagreements")
    parser.add_argument("--output", type=Path, default=Path("build/differential"))
    options = parser.parse_args()
    if max(options.programs, options.fixes, options.safe_fixes, options.flow) <= 0:
        parser.error("give --programs, --fixes, --safe-fixes or --flow")
    agrees = True
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder).resolve() / "train.py"
        if options.programs > 0:
            print(f"Findings on {options.programs} programs, seed {options.seed}")
            agrees &= survey(compare_findings, options.programs, {Kind.INVALID}, options, path)
        for title, compare, count in [
            ("Fixes", compare_fix, options.fixes),
            ("Safe fixes", compare_safe_fixes, options.safe_fixes),
        ]:
            if count > 0:
                print(f"{title} on {count} failing programs, seed {options.seed}")
                agrees &= survey(compare, count, {Kind.INVALID, Kind.SILENT}, options, path)
        if options.flow > 0:
            print(f"Flow on {options.flow} programs that run, seed {options.seed}")
            uncounted = {Kind.INVALID}
            agrees &= survey(
                compare_flow, options.flow, uncounted, options, path, learning_programs
            )
    if not agrees and options.save:
        print(f"Shrunken disagreements are in {options.output}")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
