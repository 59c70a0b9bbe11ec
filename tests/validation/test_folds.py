import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut, StratifiedKFold

import pymc_discpost as dp
from pymc_discpost.validation.folds import make_folds

CLASSES = np.where(np.arange(30) % 5 == 4, -1, np.arange(30) % 2)
LABELLED, GROUPS = CLASSES >= 0, np.repeat(np.arange(5), [10, 8, 5, 4, 3])


@pytest.mark.parametrize("rule", [4, StratifiedKFold(4)])
def test_folds_are_stratified_and_score_each_labelled_row_once(rule, rng):
    folds = make_folds(rule, CLASSES, LABELLED, None, rng)
    assert [np.bincount(CLASSES[test]).tolist() for _, test in folds] == [[3, 3]] * 4
    assert sorted(np.concatenate([test for _, test in folds])) == list(np.flatnonzero(LABELLED))


def test_unlabelled_rows_stay_in_every_fit(rng):
    for train, _ in make_folds(None, CLASSES, LABELLED, None, rng):
        assert set(np.flatnonzero(~LABELLED)) <= set(train)


@pytest.mark.parametrize(
    ("rule", "count"), [(None, 5), (2, 2), (GroupKFold(3), 3), (LeaveOneGroupOut(), 5)]
)
def test_a_group_leaves_with_its_unlabelled_rows(rule, count, rng):
    folds = make_folds(rule, CLASSES, LABELLED, GROUPS, rng)
    assert len(folds) == count
    for train, test in folds:
        assert list(train) == list(np.flatnonzero(~np.isin(GROUPS, GROUPS[test])))


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    ("rule", "groups", "message"),
    [
        (25, None, "from 2 to 24"),
        (2.5, None, "whole number"),
        ("five", None, "whole number"),
        (6, GROUPS, "5 groups"),
        (KFold(2), GROUPS, "keeps groups whole"),
        ([([0, 1], [1])], None, "fitted to"),
        ([([0, 1], [30])], None, "positions among the 30 rows"),
        ([([0, 1], [4])], None, "nothing to score"),
    ],
)
def test_folds_that_would_leak_or_score_nothing_are_refused(rule, groups, message, rng):
    with pytest.raises(dp.ModelError, match=message):
        make_folds(rule, CLASSES, LABELLED, groups, rng)
