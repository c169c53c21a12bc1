from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

from streamsim.system import threads


def test_blas_gets_its_threads_back_when_the_last_job_ends():
    blas = ThreadpoolController().select(user_api="blas")
    ours = {library["filepath"] for library in threads._blas._libraries.info()}

    def counts():
        return {library["num_threads"] for library in blas.info() if library["filepath"] in ours}

    before = counts()
    first, second = threads.use_threads(1), threads.use_threads(1)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert counts() <= {1}
        other.submit(second.__exit__, None, None, None).result()
        assert counts() == before
