"""The learned similarity matrix, which predicts whether two proposals contain the same tooth (section 3.2.2)."""

from torch import Tensor, nn

HIDDEN_WIDTH = 64


class Similarity(nn.Module):
    """Linear layers on every pair's concatenated features. The first is split in two, so a pair costs an addition."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.first = nn.Linear(feature_count, HIDDEN_WIDTH)
        self.second = nn.Linear(feature_count, HIDDEN_WIDTH, bias=False)
        self.head = nn.Linear(HIDDEN_WIDTH, 1)
        # Initialising to the pair's difference speeds up training.
        self.second.weight.data = -self.first.weight.data.clone()

    def forward(self, features: Tensor) -> Tensor:
        """Return symmetric logits of shape (proposal, proposal) for features of shape (proposal, channel)."""
        logits = self.head((self.first(features)[:, None] + self.second(features)).relu())[..., 0].float()
        return (logits + logits.T) / 2


def suppress_similar_proposals(pair_logits: Tensor) -> Tensor:
    """Return a mask of the proposals that resemble no earlier one. They must be in descending order of score."""
    return ~(pair_logits > 0).triu(1).any(0)
