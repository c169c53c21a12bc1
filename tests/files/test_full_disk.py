import subprocess
import sys

FILL_THE_DISK = """
import gc, os, resource
import h5py, numpy as np, streamsim
from streamsim.files.kinds import Kind
from streamsim.files.writers import table_writer

x = np.random.default_rng(0).normal(size=(20_000, 3))
sampler = streamsim.StreamSampler("linear", seed=1).update(x, x[:, 0] + x[:, 1] ** 2)
drawn = sampler.sample()

def table(path):
    with table_writer(path, Kind.PREDICTION) as writer:
        for part in range(3):  # the text outgrows its dictionary, which reads the codes back
            writer.append({"id": (np.arange(33_000) + 10**6 * part).astype(str)})

def simulate(path):
    streamsim.simulate(path, rows=5000)

for limit in (0, 1000, 10_000, 300_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    for write, path in [
        *[(write, "out.h5") for write in (sampler.save, drawn.save, table, simulate)],
        *[(drawn.save, path) for path in ("out.csv", "out.parquet")],
    ]:
        try:
            write(path)
        except streamsim.StreamsimError as error:
            print(str(error).startswith(f"{path}: cannot write: the disk is full"), *os.listdir())
        gc.collect(0)
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
print(h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE))
sampler.save("out.h5")
print(streamsim.StreamSampler.load("out.h5").rows_seen)
"""


def test_a_full_disk_is_one_error_and_the_process_lives_on(tmp_path):
    command = [sys.executable, "-B", "-c", FILL_THE_DISK]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.split() == ["True"] * 24 + ["0", "20000"]


def test_a_file_left_open_does_not_crash_the_exit(tmp_path):
    code = "from streamsim.files.hdf5_table import *; table = Hdf5Table(Path('a.h5'), None, {})"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
