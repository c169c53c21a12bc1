import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamsim.interface.errors import StreamsimError
from streamsim.system.atomic import whole_file


def test_the_file_appears_at_the_end_with_normal_permissions(tmp_path):
    path, plain = tmp_path / "out.txt", tmp_path / "plain.txt"
    plain.touch()
    with whole_file(path) as draft:
        draft.write_text("new")
        assert not path.exists()
    assert path.read_text() == "new"
    assert path.stat().st_mode == plain.stat().st_mode


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (OSError(errno.ENOSPC, "full"), StreamsimError, "out.txt: cannot write: the disk is full"),
        (OSError(errno.EIO, "an input failed"), OSError, "an input failed"),
    ],
)
def test_a_failure_leaves_only_the_old_file(tmp_path, failure, raised, message):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(raised, match=message), whole_file(path) as draft:
        draft.write_text("half")
        raise failure
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as thread:
        received = thread.submit(pipe.read_text)
        with whole_file(pipe) as draft:
            draft.write_text("through")
    assert received.result() == "through"
    assert stat.S_ISFIFO(pipe.stat().st_mode)
