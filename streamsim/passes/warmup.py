"""The kernels that are compiled for each family, for a model that warm-up would leave out."""

from streamsim.compiled.kernel import Kernel
from streamsim.interface.options import Method
from streamsim.models.catalogue import family_named
from streamsim.passes.check_kernels import measure, measure_matrices
from streamsim.passes.scan_kernels import scan
from streamsim.passes.short_kernels import measure_short
from streamsim.passes.tile_kernels import for_family


def kernels_of(model: str) -> set[Kernel]:
    forms = family_named(Method(model).parts.family).forms()
    templates = scan, measure, measure_matrices, measure_short
    return {for_family(template, form) for template in templates for form in forms}
