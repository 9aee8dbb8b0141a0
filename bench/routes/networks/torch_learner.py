"""Steps and predictions of a user's PyTorch model. Only `torch_route` imports this, so PyTorch stays optional."""

from collections.abc import Mapping

import jax
import numpy as np
import torch

from sagnac.bench.routes.networks.imbalance import Objective, loss
from sagnac.bench.routes.networks.scales import Scales
from sagnac.bench.routes.networks.settings import TrainingSettings
from sagnac.bench.routes.networks.trainer import Arguments

_loss_and_gradient = jax.jit(jax.value_and_grad(loss))


class TorchLearner:
    """Trains `model` in place, on whichever device its parameters are."""

    def __init__(self, model: torch.nn.Module, seed: int) -> None:
        self.scales: Scales | None = None
        self.module = model
        self._seed = seed

    @property
    def size(self) -> int:
        return sum(weight.numel() for weight in self.module.parameters())

    def start(self, aim: Objective, settings: TrainingSettings) -> None:
        torch.manual_seed(self._seed)
        self._aim = aim
        self._max_norm = settings.max_gradient_norm or np.inf
        self._optimiser = torch.optim.AdamW(self.module.parameters(), weight_decay=settings.weight_decay)

    def step(self, arguments: Arguments, labels: np.ndarray, learning_rate: float) -> float:
        self._optimiser.param_groups[0]["lr"] = float(learning_rate)
        self._optimiser.zero_grad()
        logits = self.module.train()(*self._tensors(arguments))
        # The loss is differentiated in JAX, so that both frameworks train on one definition of it.
        value, gradient = _loss_and_gradient(logits.detach().float().cpu().numpy(), labels, self._aim)
        logits.backward(torch.tensor(np.asarray(gradient)).to(logits))
        torch.nn.utils.clip_grad_norm_(self.module.parameters(), self._max_norm)
        self._optimiser.step()
        return float(value)

    def logits(self, arguments: Arguments) -> np.ndarray:
        with torch.no_grad():
            return self.module.eval()(*self._tensors(arguments)).float().cpu().numpy()

    def state(self) -> dict[str, np.ndarray]:
        tensors = dict(self.module.named_buffers()) | self.module.state_dict()  # which lacks non-persistent buffers
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        persistent = {name: torch.tensor(state[name]) for name in self.module.state_dict()}
        self.module.load_state_dict(persistent)
        for name, buffer in self.module.named_buffers():
            if name not in persistent:
                buffer.data = torch.tensor(state[name], device=buffer.device)

    def _tensors(self, arguments: Arguments) -> list[torch.Tensor]:
        x, *others = arguments
        if self.scales is not None:
            x = self.scales.apply(x)
        weight = next(self.module.parameters())
        return [torch.as_tensor(x).to(weight), *(torch.as_tensor(other).to(weight.device) for other in others)]
