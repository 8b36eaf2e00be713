"""Run benchmarks and print one table. The exit status is 1 if one broke, not if a goal was missed."""

import argparse
import json
import os
import platform
import sys
import time
import traceback
from pathlib import Path

from .report import print_table
from .runner import ON_REQUEST, SUBJECTS, run_apart


def parse_options():
    known = SUBJECTS + ON_REQUEST
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"any of {', '.join(known)}; default: all but {', '.join(ON_REQUEST)}",
    )
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="measure Cheetah alone")
    parser.add_argument("--quick", action="store_true", help="small sizes and few samples; judges no goal")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--page", type=Path, metavar="FILE", help="a UTF-8 HTML page for imprint")
    parser.add_argument(
        "--salt-bin",
        type=Path,
        metavar="DIR",
        default=os.environ.get("SALT_BIN") or Path(sys.executable).parent,
        help="the bin folder of the virtualenv that has Salt; default: $SALT_BIN, or this Python's",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no benchmark is named {unknown[0]!r}; choose from {', '.join(known)}")
    if options.page and not options.page.is_file():
        parser.error(f"--page: {options.page} is not a file")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: {options.json.parent} is not a folder")
    return options


def main():
    options = parse_options()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every start would be timed compiling its source.
    machine = {
        "cores": len(os.sched_getaffinity(0)),
        "system": platform.platform(),
        "python": platform.python_version(),
        "load_at_start": round(os.getloadavg()[0], 2),
    }
    rows, broken = [], []
    for name in options.names or SUBJECTS:
        started = time.monotonic()
        try:
            rows += run_apart(name, options)
        except KeyboardInterrupt:  # What has been measured is still worth showing.
            broken.append(f"{name} (interrupted)")
            break
        except Exception:
            traceback.print_exc()
            broken.append(name)
        print(f"{name}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(", ".join(f"{key.replace('_', ' ')}: {value}" for key, value in machine.items()))
    print_table(rows, judge=not options.quick)
    if options.json:
        figures = [row.to_json(judge=not options.quick) for row in rows]
        report = {"machine": machine, "quick": options.quick, "rows": figures, "broken": broken}
        options.json.write_text(json.dumps(report, indent=2) + "\n")
    if broken:
        sys.exit(f"broken: {', '.join(broken)}")


if __name__ == "__main__":
    main()
