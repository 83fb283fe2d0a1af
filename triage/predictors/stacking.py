"""Cross-fitted ridge scores, which carry many weak inputs into a tree model as a few strong ones."""

import numpy as np
from scipy import sparse

from triage.predictors.protocol import Training
from triage.threads import one_blas_thread

FOLDS = 4


def cross_fit_ridge(
    features: sparse.csr_array, training: Training, penalty: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The training rows' scores at each cut between two levels, and the weights and offsets for new rows.

    Each training row is scored by a regression that never saw it, or the trees would overtrust the scores.
    """
    from sklearn.linear_model import Ridge

    cuts = training.scale.size - 1
    above = training.train.truth[:, None] > np.arange(cuts)
    target = above - above.mean(axis=0)
    fold = np.random.default_rng(training.seed).permutation(len(above)) % FOLDS
    weights, offsets = np.zeros((FOLDS, features.shape[1], cuts)), np.zeros((FOLDS, cuts))
    scores = np.zeros(above.shape)
    with one_blas_thread():
        for held in range(FOLDS if features.shape[1] else 0):
            model = Ridge(penalty, tol=1e-2).fit(features[fold != held], target[fold != held])
            weights[held], offsets[held] = model.coef_.reshape(cuts, -1).T, model.intercept_
            scores[fold == held] = features[fold == held] @ weights[held] + offsets[held]
    return scores, weights.mean(axis=0), offsets.mean(axis=0)
