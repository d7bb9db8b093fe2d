"""A step's micro-batches side by side, each in a thread of its own, for training a small model on a CPU.

Threads that share one product must meet again after it, thousands of times a second, and all wait for any one that
another job has displaced. These meet once a step.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch


def backward_side_by_side(
    loss_of: Callable[[Any], torch.Tensor], batches: Sequence[Any], model: torch.nn.Module, at_once: int
) -> torch.Tensor:
    """Give the model the gradient of the batches' summed loss, and return that loss."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]

    def loss_and_gradients(batch: Any) -> tuple[torch.Tensor, ...]:
        loss = loss_of(batch)
        return loss.detach(), *torch.autograd.grad(loss, parameters, materialize_grads=True)

    with _cores_shared_among(at_once), ThreadPoolExecutor(at_once) as threads:
        results = threads.map(loss_and_gradients, batches)
        # Adding in the batches' order makes the sum the same, whichever thread ends first.
        totals = next(results)
        for result in results:
            for total, part in zip(totals, result, strict=True):
                total += part
    loss, *gradients = totals
    for parameter, gradient in zip(parameters, gradients, strict=True):
        # The fused optimiser takes for granted that a gradient is laid out as its parameter is.
        parameter.grad = gradient.contiguous()
    return loss


@contextmanager
def _cores_shared_among(at_once: int) -> Iterator[None]:
    """Leave each thread its share of the cores for its own products. A new thread takes over the setting."""
    usual = torch.get_num_threads()
    torch.set_num_threads(max(1, usual // at_once))
    try:
        yield
    finally:
        torch.set_num_threads(usual)
