import pytest
from sporeling.communication.management import get_group_size, get_rank, init, release


def test_a_lone_process_is_a_job_of_one():
    with pytest.raises(RuntimeError, match="init"):
        get_rank()
    init()
    assert (get_rank(), get_group_size()) == (0, 1)
    with pytest.raises(ValueError, match="evens"):
        get_rank("evens")
    release()


def test_a_job_of_several_is_refused(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "4")
    with pytest.raises(RuntimeError, match="PMI_SIZE is 4"):
        init()
