import asyncio
import logging
import sys

from dashboard.cli import startup
from dashboard.cli.arguments import Parser


def main(arguments: list[str]) -> None:
    Parser("doctor").parse_args(arguments)
    startup.set_up_django()
    # A fault is printed below, with its remedy.
    logging.getLogger("workers").setLevel(logging.ERROR)

    from sessions_app import checkup
    from workers.checkup import of_the_settings

    def report(found: list[checkup.Diagnosis]) -> int:
        for each in found:
            print(f"{each.condition:<9}{each.subject}: {each.sentence}", flush=True)
        return sum(each.condition is checkup.Condition.FAULT for each in found)

    with startup.database_errors_in_one_line():
        faults = report(checkup.of_this_machine())
    faults += report(asyncio.run(of_the_settings()))
    sys.exit(1 if faults else 0)
