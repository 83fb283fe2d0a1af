"""Between logits and probabilities, for (records, classes) arrays."""

import numpy as np

# Keeps a class that a model rules out at a finite logit, so that scaling and log loss stay defined.
SMALLEST_PROBABILITY = 1e-12
LARGEST_SCALE = 50.0


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def softmax(logits: np.ndarray) -> np.ndarray:
    return np.exp(log_softmax(logits))


def to_logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, SMALLEST_PROBABILITY))


def fit_log_pool(
    logits: np.ndarray,
    truth: np.ndarray,
    weight: np.ndarray,
    *,
    biased: bool,
    least: float = 0.0,
    spread: float = np.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """The scales and class biases that make softmax(sum of scale * logits + bias) most likely.

    `logits` is (members, records, classes). With one member this is temperature scaling. `spread` is the
    prior standard deviation of the scales about their mean.
    """
    from scipy.optimize import minimize

    members, classes = len(logits), logits.shape[2]
    observed, share = np.eye(classes)[truth], weight / weight.sum()
    # A weak normal prior (SD 3) keeps the bias of a class that is absent from these rows finite.
    precision = (share**2).sum() * np.r_[np.full(members, spread**-2), np.full(classes, 1 / 9)]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scale, bias = parameters[:members], parameters[members:]
        log_p = log_softmax(np.einsum("m,mrc->rc", scale, logits) + bias)
        residual = (np.exp(log_p) - observed) * share[:, None]
        gradient = np.r_[np.einsum("mrc,rc->m", logits, residual), residual.sum(axis=0)]
        away = np.r_[scale - scale.mean(), bias]
        misfit = -(share * (observed * log_p).sum(axis=1)).sum()
        return misfit + (precision * away**2).sum() / 2, gradient + precision * away

    bounds = [(least, LARGEST_SCALE)] * members + [(None, None) if biased else (0, 0)] * classes
    start = np.r_[np.full(members, 1 / members), np.zeros(classes)]
    best = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"ftol": 1e-13, "gtol": 1e-9}).x
    return best[:members], best[members:]
