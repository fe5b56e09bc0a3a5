import gc

import pytest

from gpoutlier.models.numerics.gc_control import suspend_gc


@pytest.fixture(autouse=True)
def restore_gc():
    gc.unfreeze()
    yield
    gc.unfreeze()
    gc.enable()


def test_suspend_gc_reenables_collector_after_exception():
    with pytest.raises(KeyError), suspend_gc():
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()
    assert gc.get_freeze_count() == 0


def test_suspend_gc_leaves_disabled_collector_disabled():
    gc.disable()
    with suspend_gc():
        pass
    assert not gc.isenabled()


def test_suspend_gc_preserves_frozen_objects():
    frozen_object = []
    gc.freeze()
    with suspend_gc():
        new_object = []
    collectable_ids = {id(tracked) for tracked in gc.get_objects()}
    assert id(frozen_object) not in collectable_ids
    assert id(new_object) in collectable_ids
