import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def cars():
    random, rows = np.random.default_rng(0), 1500
    seconds = np.sort(random.integers(0, 3 * 365 * 86_400, rows))
    frame = pd.DataFrame(
        {
            "a": random.normal(size=rows),
            "b": random.lognormal(size=rows),
            "age": random.integers(18, 90, rows),
            "k": random.choice([1, 2, 10], rows, p=[0.5, 0.3, 0.2]),
            "area": random.choice(list("ABC"), rows, p=[0.5, 0.3, 0.2]),
            "fuel": random.choice(["petrol", "diesel"], rows, p=[0.6, 0.4]),
            "years": random.uniform(0.2, 2, rows),
            "t": pd.to_datetime(seconds + 1_600_000_000, unit="s", utc=True),
        }
    )
    frame["t"] = frame.t.dt.tz_convert("Europe/Berlin")
    effect = 0.3 * frame.a + 0.2 * np.log(frame.b) + 0.4 * (frame.area == "B")
    frame["claims"] = random.poisson(frame.years * np.exp(effect))
    frame["y"] = np.exp(effect + 0.3 * random.normal(size=rows))
    return frame
