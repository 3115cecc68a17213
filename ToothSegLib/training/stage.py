"""What the training loop needs to know about an engine and its networks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import Tensor, nn

from ..inference.engine import InferenceEngine
from .batches import TrainingData


@dataclass(frozen=True)
class AdamConfig:
    """A paper's optimiser. `has_cosine_schedule` selects a warm-up and a cosine decay instead of a constant rate."""

    learning_rate: float
    weight_decay: float = 0.0
    has_cosine_schedule: bool = False


@dataclass(frozen=True, kw_only=True)
class Stage:
    """The training of one network.

    Attributes:
        compute_losses: Takes the network and a batch's tensors, and returns the terms of the loss by name.
        data: The source of batches.
        submodule_stage: An earlier stage, whose trained weights initialise the submodule of that name.
        adam: Replaces the default optimisers and schedule.
        accumulation_count: The number of batches per step and process.
        get_learning_rate_scale: Takes a parameter's name. It applies to initialised networks only.
        migrate_weights: Takes an earlier model's weights and this network's, and adapts the first to the second.
    """

    create_network: Callable[[], nn.Module]
    compute_losses: Callable[..., dict[str, Tensor]]
    data: TrainingData
    step_count: int
    submodule_stage: str | None = None
    adam: AdamConfig | None = None
    accumulation_count: int = 1
    get_learning_rate_scale: Callable[[str], float] | None = None
    migrate_weights: Callable[[Mapping[str, Tensor], Mapping[str, Tensor]], Mapping[str, Tensor]] | None = None


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """How to train the networks of an engine.

    Attributes:
        engine: The inference settings that the model will store.
        stages: In order of training.
        create_pretraining_stage: Takes an epoch count and a scan count, and returns a stage that needs no labels and
            whose network has an `encoder`.
    """

    engine: InferenceEngine
    stages: Mapping[str, Stage]
    create_pretraining_stage: Callable[[int, int], Stage] | None = None
