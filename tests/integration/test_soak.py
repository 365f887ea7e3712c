"""A short run of the soak."""

from soak import assert_flat, soak


def test_many_clients_get_right_answers_and_leave_little_behind(directory):
    stages = list(soak(directory, stages=2, requests=3000))
    assert stages[-1].total >= 5900
    assert_flat(stages)
