"""The spatial relation component, which describes a tooth by its neighbours (section 3.2.3)."""

import torch
from torch import Tensor, nn

from .boxes import get_centres, get_sizes

HEAD_COUNT = 8
HIDDEN_WIDTH = 64
FREQUENCIES = (0.5, 1, 2, 4)
# A sine and a cosine of three offsets and three size ratios, at every frequency.
ENCODING_WIDTH = 2 * 6 * len(FREQUENCIES)


class Relation(nn.Module):
    """A weighted sum of the remaining proposals' shape features. The weights depend on the boxes only."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(
            nn.Linear(ENCODING_WIDTH, HIDDEN_WIDTH), nn.ReLU(), nn.Linear(HIDDEN_WIDTH, HEAD_COUNT)
        )
        self.values = nn.Linear(width, width)

    def forward(self, shapes: Tensor, boxes: Tensor) -> Tensor:
        """Return relation features with the shape of `shapes`, which is (box, channel)."""
        sizes = get_sizes(boxes)
        # Signed offsets distinguish the left neighbour from the right one.
        offsets = ((get_centres(boxes) - get_centres(boxes)[:, None]) / sizes[:, None]).asinh()
        angles = torch.cat([offsets, (sizes / sizes[:, None]).log()], -1)[..., None] * boxes.new_tensor(FREQUENCIES)
        logits = self.weigh(torch.cat([angles.sin(), angles.cos()], -1).flatten(2)).float()
        # The diagonal is zeroed after the softmax, so that a head can attend to no neighbour.
        off_diagonal = 1 - torch.eye(len(boxes), device=boxes.device)
        weights = logits.softmax(1) * off_diagonal[..., None]
        return torch.einsum("ijh,jhc->ihc", weights, self.values(shapes).unflatten(1, (HEAD_COUNT, -1))).flatten(1)
