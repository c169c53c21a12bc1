"""Regression on tables too big for memory."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamsim.api import fit as fit
    from streamsim.api import sample as sample
    from streamsim.api import select as select
    from streamsim.errors import StreamsimError as StreamsimError
    from streamsim.pipeline.labelling import Picks as Picks
    from streamsim.results.drawn import Drawn as Drawn
    from streamsim.results.model_file import load as load
    from streamsim.results.result import Result as Result
    from streamsim.simulation import simulate as simulate
    from streamsim.stream.sampler import StreamSampler as StreamSampler

__version__ = "0.1.0"

# Imported on first use, so that `streamsim --help` does not wait for NumPy.
_HOMES = {
    "fit": "api",
    "sample": "api",
    "select": "api",
    "load": "results.model_file",
    "simulate": "simulation",
    "Drawn": "results.drawn",
    "Picks": "pipeline.labelling",
    "Result": "results.result",
    "StreamSampler": "stream.sampler",
    "StreamsimError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamsim' has no attribute {name!r}")
    return getattr(importlib.import_module(f"streamsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
