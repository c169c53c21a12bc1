"""The command line that the messy-table trials share."""

import argparse
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

from streamsim.system.limits import core_count

from . import pages


class Runner:
    """Only a run of all the usual tables and routes is written into the docs."""

    def __init__(
        self, description: str, tables: int, routes: Collection[str], usual: Sequence[str] = ()
    ) -> None:
        usual = list(usual or routes)
        parser = argparse.ArgumentParser(description=description.splitlines()[0])
        parser.add_argument("count", nargs="?", type=int, default=tables)
        parser.add_argument("--only", nargs="+", type=int, metavar="NUMBER")
        parser.add_argument("--routes", nargs="+", choices=routes, default=usual)
        given = parser.parse_args()
        self.numbers, self.routes = given.only or range(given.count), given.routes
        self.shows_all = bool(given.only)
        self._is_usual = self.numbers == range(tables) and self.routes == usual

    def run[Found](self, attempt: Callable[[int], Found]) -> Iterator[Found]:
        with ProcessPoolExecutor(core_count()) as pool:
            yield from pool.map(attempt, self.numbers)

    def report(self, name: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        text = pages.table(header, rows)
        pages.publish(name, text) if self._is_usual else print(f"\n{text}")
