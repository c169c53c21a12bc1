import numpy as np
import pytest

import streamsim


@pytest.mark.parametrize(
    ("model", "scales"),
    [("gamma", ("log", "log")), ("poisson", ("linear", "log")), ("linear", ("linear", "linear"))],
)
def test_a_log_link_has_log_axes_where_values_are_positive(tmp_path, model, scales):
    random = np.random.default_rng(0)
    x = random.normal(size=500)
    y = random.poisson(np.exp(x)) if model == "poisson" else random.gamma(2, np.exp(3 * x))
    result = streamsim.fit({"$\\oops$": x, "y": y}, model=model)
    link, _, residuals = result.plot(tmp_path / "fit.png").axes
    assert (link.get_yscale(), residuals.get_xscale()) == scales
