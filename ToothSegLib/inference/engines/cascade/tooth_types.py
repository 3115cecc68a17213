"""The locator's factorised classes: a quadrant, and a type (a position, supernumerary or implant)."""

from torch import Tensor

from ....anatomy.fdi import NUMBERED, PRIMARY, QUADRANT_COUNT, get_quadrant, get_tooth_position


class ToothTypes:
    """The type channels of a list of classes, in order of first occurrence.

    Attributes:
        count: The number of type channels, which follow the quadrant channels.
        index_by_class: The type channel of every class label.
    """

    def __init__(self, classes: tuple[int, ...]) -> None:
        keys = [(label in PRIMARY, get_tooth_position(label)) if label in NUMBERED else label for label in classes]
        types = list(dict.fromkeys(keys))
        self.count = len(types)
        self.index_by_class = {label: types.index(key) for label, key in zip(classes, keys, strict=True)}

    def compute_mean_class_probabilities(self, logits: Tensor) -> dict[int, float]:
        """Return the mean probability of every class, for logits of shape (channel, voxel)."""
        quadrants, types = (factor.softmax(0) for factor in logits.split([QUADRANT_COUNT, self.count]))
        joint_matrix = quadrants @ types.T / logits.shape[1]
        joint = joint_matrix.tolist()
        marginal = joint_matrix.sum(0).tolist()
        return {
            label: joint[get_quadrant(label) - 1][index] if label in NUMBERED else marginal[index]
            for label, index in self.index_by_class.items()
        }
