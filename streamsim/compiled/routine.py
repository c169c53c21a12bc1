"""A kernel's Python: the function, and the steps that its global names stand for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

NUMBA_OPTIONS: dict[str, Any] = {
    # Enough to vectorise sums. Full fastmath would also remove the checks for NaN.
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
}


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel, compiled into the kernels that call it."""
    vars(function)["is_step"] = True
    return function


@dataclass(frozen=True)
class Routine:
    function: Any
    given: Mapping[str, Any] = field(default_factory=dict)
    """Steps that take the place of global names."""

    def called(self) -> dict[str, Routine]:
        """The steps that the function calls, by the names that it uses."""
        called = {}
        for name in self.function.__code__.co_names:
            step = self.function.__globals__.get(name)
            if name in self.given:
                called[name] = Routine(self.given[name])
            elif hasattr(step, "is_step") and step is not self.function:  # `exp` names `np.exp`
                called[name] = Routine(step, self._given_to(step))
        return called

    def reached(self) -> Iterator[Routine]:
        yield self
        for step in self.called().values():
            yield from step.reached()

    def called_names(self) -> set[str]:
        return {name for part in self.reached() for name in part.called()}

    def pruned(self) -> Routine:
        """Without the given steps that it never calls."""
        return Routine(
            self.function, {n: self.given[n] for n in self.called_names() & {*self.given}}
        )

    def linked(self, translate: Callable[[Routine], Any]) -> Callable[..., Any]:
        """A copy of the function that calls the translations of its steps."""
        steps = {name: translate(step) for name, step in self.called().items()}
        own = self.function
        return FunctionType(own.__code__, own.__globals__ | steps, None, own.__defaults__)

    def interpreted(self) -> Callable[..., Any]:
        return self.linked(Routine.interpreted)

    def __hash__(self) -> int:
        return hash((self.function, frozenset(self.given.items())))

    def _given_to(self, step: Any) -> dict[str, Any]:
        """Another module may use one of the names for something else."""
        ours, theirs = self.function.__globals__, step.__globals__
        differ = {name for name in ours.keys() & self.given if theirs.get(name) is not ours[name]}
        return {name: to for name, to in self.given.items() if name not in differ}
