from nmtflow.pipeline.attempts import Attempt, RetryState


def test_job_is_resubmitted_as_long_as_it_makes_progress():
    state = RetryState()
    assert all(state.record_failure(Attempt("interrupted", True)) for _ in range(100))
    assert state == RetryState()
    assert [state.record_failure(Attempt("interrupted")) for _ in range(4)] == [True] * 3 + [False]
    assert not RetryState().record_failure(Attempt("failed", True))


def test_exhausted_resource_is_doubled():
    state = RetryState()
    assert state.record_failure(Attempt("killed"))
    assert state.record_failure(Attempt("timeout"))
    assert (state.memory_factor, state.time_factor) == (2, 2)
