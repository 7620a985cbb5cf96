import numpy as np
import pytest
from dnn_tip.apfd import apfd_from_order
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from dlprio_core.simulation import metrics

FINDS = np.array([1, 0, 1, 0, 0, 1, 0, 0, 0, 0], bool)


def test_hand_worked_values():
    np.testing.assert_allclose(metrics.trc(FINDS)[:6], [1, 1 / 2, 2 / 3, 2 / 3, 2 / 3, 1])
    assert metrics.atrc(FINDS) == pytest.approx((1 + 1 / 2 + 2 / 3) / 3)
    assert metrics.rauc(FINDS) == pytest.approx(23 / 27)
    assert metrics.pobl(FINDS) == pytest.approx(1 / 3)
    assert metrics.precision_at_k(FINDS) == pytest.approx(2 / 3)


@given(st.lists(st.booleans(), min_size=2, max_size=60).filter(lambda f: len(set(f)) == 2))
def test_apfd_is_dnn_tips_and_auc_is_scikit_learns(finds):
    finds, order = np.array(finds), np.arange(len(finds))
    assert metrics.apfd(finds) == pytest.approx(apfd_from_order(finds, order))
    assert metrics.auc_roc(finds) == pytest.approx(roc_auc_score(finds, -order))
