"""Regression on tables too big for memory."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamsim.api.functions import fit as fit
    from streamsim.api.functions import sample as sample
    from streamsim.api.functions import select as select
    from streamsim.api.sampler import StreamSampler as StreamSampler
    from streamsim.api.simulation import simulate as simulate
    from streamsim.fitting.labelling import Picks as Picks
    from streamsim.interface.errors import StreamsimError as StreamsimError
    from streamsim.results.drawn import Drawn as Drawn
    from streamsim.results.result import Result as Result
    from streamsim.results.result import load as load

__version__ = "0.1.0"

# Imported on first use, so that `streamsim --help` does not wait for NumPy.
_HOMES = {
    "fit": "api.functions",
    "sample": "api.functions",
    "select": "api.functions",
    "load": "results.result",
    "simulate": "api.simulation",
    "Drawn": "results.drawn",
    "Picks": "fitting.labelling",
    "Result": "results.result",
    "StreamSampler": "api.sampler",
    "StreamsimError": "interface.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamsim' has no attribute {name!r}")
    return getattr(importlib.import_module(f"streamsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
