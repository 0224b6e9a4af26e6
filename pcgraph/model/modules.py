"""The modules that come with pcgraph. They are made and called as a user's own are."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcgraph.topology.regions import Shape


class Pointwise(nn.Linear):
    """One matrix along the last axis, shared by all positions."""

    def __init__(self, sources: list[Shape], target: Shape) -> None:
        super().__init__(sources[0][-1], target[-1], bias=False)


class Embedding(Pointwise):
    """The vector of each one-hot token, plus that of its position."""

    def __init__(self, sources: list[Shape], target: Shape) -> None:
        super().__init__(sources, target)
        self.positions = nn.Parameter(torch.empty(target).normal_(std=0.02))

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens) + self.positions


class Attention(nn.Module):
    """Self-attention. If `causal`, a position reads only itself and those before it."""

    def __init__(
        self, sources: list[Shape], target: Shape, heads: int = 1, causal: bool = False
    ) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.query_key_value = nn.Linear(sources[0][-1], 3 * target[-1], bias=False)
        self.output = nn.Linear(target[-1], target[-1], bias=False)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.query_key_value(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = parts.unbind()
        read = functional.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        return self.output(read.transpose(1, 2).flatten(2))


class Average(nn.Module):
    """The mean over the positions."""

    def __init__(self, sources: list[Shape], target: Shape) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), -1, x.shape[-1]).mean(1)


class BatchNorm(nn.BatchNorm2d):
    """The last axis has the channels."""

    def __init__(self, sources: list[Shape], target: Shape) -> None:
        super().__init__(target[-1])

    def forward(self, x: Tensor) -> Tensor:
        images = x.reshape(len(x), -1, 1, self.num_features).permute(0, 3, 1, 2)
        # One number has no variance, and an epoch may end with a single item.
        measures = self.training and x.numel() > self.num_features
        learned = self.running_mean, self.running_var, self.weight, self.bias
        images = functional.batch_norm(images, *learned, measures)
        return images.permute(0, 2, 3, 1).reshape(x.shape)


MODULES = {
    "embedding": Embedding,
    "pointwise": Pointwise,
    "attention": Attention,
    "average": Average,
}
