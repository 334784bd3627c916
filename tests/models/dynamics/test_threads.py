from threading import current_thread

import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

from latentloop.models.threads import LARGE, mapped, one_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_limit_lasts_until_the_last_user_leaves_in_any_order():
    with threadpool_limits(2):
        before, first, second = blas_threads(), one_thread(), one_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_only_large_jobs_leave_the_calling_thread_and_their_answers_keep_their_order():
    def job(a, b):
        return a * b, current_thread() is main

    main = current_thread()
    assert mapped(job, [1, 2, 3], [4, 5, 6], size=10) == [(4, True), (10, True), (18, True)]
    assert mapped(job, [1, 2, 3], [4, 5, 6], size=LARGE) == [(4, False), (10, False), (18, False)]
