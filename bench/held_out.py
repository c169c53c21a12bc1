"""Held-out error of three models on two real tables, by the commands. Writes docs/accuracy.md."""

import json
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from .pages import publish, table
from .processes import ours
from .tables import run_sections

JOBS = {
    "flights.csv.zip": ("arr_delay", "dep_delay,air_time,distance,hour", "carrier,origin"),
    "diamonds.csv.gz": ("price", "carat,depth,table", "cut,color,clarity"),
}


def held_out(folder: Path) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:

        def run(line: str) -> bytes:
            return subprocess.run(
                ours(*line.split()), cwd=scratch, check=True, capture_output=True
            ).stdout

        for name, (y, numbers, categories) in JOBS.items():
            frame = pd.read_csv(folder / name)
            for part, chosen in (("train", frame.index % 5 > 0), ("test", frame.index % 5 == 0)):
                frame[chosen].to_csv(Path(scratch, f"{part}.csv"), index=False)
                run(f"import {part}.csv {part}.h5")
            together = f"-y {y} -x {numbers},{categories}"
            for options in (
                f"{together} --model linear",
                together,
                f"-y {y} -x {numbers} --linear {categories}",
            ):
                run(f"fit train.h5 {options} --seed 1 --out model.json")
                quality = json.loads(run("predict model.json test.h5 --out pred.h5 --json"))
                rows.append(
                    [
                        name.partition(".")[0],
                        f"`{options}`",
                        f"{quality['rmse']:.5g}",
                        f"{quality['r_squared']:.4f}",
                    ]
                )
    commands = (
        "Each row is `streamsim fit train.h5 OPTIONS --seed 1 --out model.json`, then\n"
        "`streamsim predict model.json test.h5 --out pred.h5`."
    )
    publish("held-out", table(["table", "OPTIONS", "RMSE", "R²"], rows) + "\n\n" + commands)


if __name__ == "__main__":
    run_sections(__doc__, {"held_out": held_out})
