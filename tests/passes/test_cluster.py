import json
import os
from dataclasses import dataclass
from pathlib import Path

import dask.array
import dask.dataframe
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from numpy.testing import assert_allclose, assert_array_equal
from streamsim_cli.main import main

import streamsim
from streamsim.passes import plan

OPTIONS = {"model": "logistic", "pilot": 1000, "size": 3000, "seed": 5}


@pytest.fixture(scope="module")
def client():
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def table(simulate, write_xy):
    x, y, _ = simulate("logistic", 300_000)
    return x, y, write_xy(x, y)


@pytest.mark.parametrize("draw", ["multinomial", "priority"])
def test_files_and_arrays_give_the_rows_of_one_machine(client, table, draw):
    x, y, path = table
    expected = streamsim.sample(path, draw=draw, **OPTIONS)
    arrays = dask.array.from_array(x, (70_001, 5)), dask.array.from_array(y, 50_000)
    for source in ((path,), arrays):
        drawn = streamsim.sample(*source, client=client, draw=draw, **OPTIONS)
        assert_array_equal(drawn.row, expected.row)
        assert_allclose(drawn.weight, expected.weight)


def test_a_frame_with_a_late_level_gives_the_fit_of_one_machine(client, shop):
    frame = pd.DataFrame(shop)
    options = OPTIONS | {"y": "bought", "x": "price,town", "keep": "id"}
    collection = dask.dataframe.from_pandas(frame, npartitions=3)
    there, here = (
        streamsim.sample(collection, client=client, **options),
        streamsim.sample(frame, **options),
    )
    assert there.columns == here.columns
    assert_array_equal(there["id"], here["id"])


def test_exact_from_the_command_line(client, table, capsys):
    assert (
        main(
            [
                "fit",
                str(table[2]),
                "--model",
                "ridge",
                "--exact",
                "--json",
                "--scheduler",
                client.scheduler.address,
            ]
        )
        == 0
    )
    assert_allclose(
        json.loads(capsys.readouterr().out)["coef"],
        streamsim.fit(table[2], model="ridge", exact=True).coef,
    )


def test_a_worker_that_dies_mid_pass_changes_nothing(client, table, tmp_path):
    @dataclass
    class DiesOnce(WorkerPlugin):
        marker: Path
        finished: int = 0

        def transition(self, key, start, finish, **more):
            self.finished += finish == "memory" and str(key).startswith("score")
            if self.finished == 2 and not self.marker.exists():
                self.marker.touch()
                os._exit(1)

    client.register_plugin(DiesOnce(tmp_path / "died"), name="dies")
    drawn = streamsim.sample(table[2], client=client, **OPTIONS)
    client.unregister_worker_plugin("dies")
    assert (tmp_path / "died").exists()
    assert_array_equal(drawn.row, streamsim.sample(table[2], **OPTIONS).row)


def test_rows_that_come_in_a_new_order_each_time(client, shop):
    frame = pd.DataFrame(shop)[["id", "price", "town", "spend"]]
    pieces = [frame[:0], frame[:15_000], frame[:0], frame[15_000:]]
    loose = dask.dataframe.from_map(lambda at: pieces[at].sample(frac=1), range(4), meta=frame[:0])
    options = OPTIONS | {"model": "linear", "x": "price,town", "keep": "id"}
    drawn = streamsim.sample(loose.drop(columns="spend"), loose["spend"], client=client, **options)
    own = frame.set_index("id").loc[drawn["id"]]
    assert_array_equal(drawn.X[:, 0], own["price"])
    assert_array_equal(drawn.y, own["spend"])
    changing = loose.map_partitions(lambda piece: piece.sample(frac=0.5))
    with pytest.raises(streamsim.StreamsimError, match="other rows each time"):
        streamsim.sample(changing, "spend", client=client, **options)


def test_masked_arrays_with_chunks_of_unknown_size(client, table):
    x, y = (dask.array.from_array(values[:9000], 2000) for values in table[:2])
    chosen, hidden = x[:, 0] > 0, dask.array.ma.masked_array(y, x[:, 1] > 1)
    there = streamsim.fit(x[chosen], hidden[chosen], client=client, model="logistic")
    rows = (chosen & (x[:, 1] <= 1)).compute()
    here = streamsim.fit(x.compute()[rows], y.compute()[rows], model="logistic")
    assert there.rows == here.rows
    assert_allclose(there.coef, here.coef)


def test_a_check_reads_a_collection_whose_tasks_have_several_spans(client, table, monkeypatch):
    x, y, _ = table
    monkeypatch.setattr(plan, "BLOCK_BYTES", 2**18)
    arrays = dask.array.from_array(x, (70_001, 12)), dask.array.from_array(y, 70_001)
    there, here = streamsim.fit(*arrays, client=client, **OPTIONS), streamsim.fit(x, y, **OPTIONS)
    assert there.checks
    assert_allclose(there.coef, here.coef, atol=1e-9)
