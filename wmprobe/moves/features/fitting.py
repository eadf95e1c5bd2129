"""Linear probes for many features at once: one matrix product serves them all."""

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy import sparse
from sklearn.linear_model import Ridge
from torch import Tensor
from torch.nn.functional import cross_entropy

_PENALTY, _LEAST_VARIANCE, _ITERATIONS, _SCORES_A_FIT = 1e-4, 1e-4, 40, 512


def predicted_classes(
    fitted: np.ndarray | Tensor, labels: np.ndarray, asked: np.ndarray | Tensor
) -> np.ndarray:
    """``[asked, feature]``, by a multinomial logistic regression for each column of ``labels``.

    The inputs are whitened first, so that a fit takes few steps, and finds the same classes in any
    basis of the stream.
    """
    known, new = (torch.as_tensor(part).float() for part in (fitted, asked))
    mean = known.mean(dim=0)
    variances, axes = torch.linalg.eigh(torch.atleast_2d(torch.cov(known.T.double())))
    kept = variances > _LEAST_VARIANCE * variances.mean()
    whitening = (axes[:, kept] * variances[kept].rsqrt()).float()
    known, new = (
        torch.nn.functional.pad((x - mean) @ whitening, (0, 1), value=1) for x in (known, new)
    )
    classes = int(labels.max()) + 1
    parts = torch.from_numpy(labels).split(max(1, _SCORES_A_FIT // classes), dim=1)
    scores = [torch.einsum("ed,dcf->ecf", new, _weights(known, part, classes)) for part in parts]
    return torch.cat(scores, dim=2).argmax(dim=1).numpy()


@torch.enable_grad()
def _weights(
    inputs: Float[Tensor, "example width"], labels: Int[Tensor, "example feature"], classes: int
) -> Float[Tensor, "width classes feature"]:
    weights = torch.zeros(inputs.shape[1], classes, labels.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weights], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        scores = (inputs @ weights.flatten(1)).unflatten(1, weights.shape[1:])
        total = cross_entropy(scores, labels, reduction="sum") / len(inputs)
        total = total + _PENALTY / 2 * weights[:-1].square().sum()
        total.backward()
        return total.detach()

    optimiser.step(loss)
    return weights.detach()


def class_means(stream: Tensor, labels: np.ndarray, classes: int) -> np.ndarray:
    """``[feature, class, width]``: what each class adds to the stream, with the other features held
    fixed. It is a regression of the stream on all of them, since plain means would carry along
    whatever goes with a class, such as the length of the game."""
    columns = labels + classes * np.arange(labels.shape[1])
    design = sparse.csr_array(
        (np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, labels.shape[1])),
        shape=(len(labels), labels.shape[1] * classes),
    )
    fit = Ridge(solver="lsqr").fit(design, stream.double().numpy())
    return fit.coef_.T.reshape(labels.shape[1], classes, -1)
