"""A short run of the soak."""

from soak import soak


def test_many_clients_get_right_answers_and_leave_little_behind(directory):
    (_, first), _, (total, last) = soak(directory, stages=3, requests=2000)
    assert total >= 5900
    assert last.descriptors <= first.descriptors * 1.5
