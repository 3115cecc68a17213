"""Everything that determines a model's weights."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..core.volume import Volume
from ..inference.serialisation import encode_settings
from ..io.model_manifest import ModelManifest
from ..simulation.credits import get_anatomy_credits
from ..simulation.simulator import Simulator
from .batches import CaseReader, ScanSource
from .initialisation import WeightInitialisation
from .plans import create_engine_plan, merge_options
from .stage import Stage, TrainingPlan

FINE_TUNING_STEP_FRACTION = 0.1

# Command-line options and their values.
type Flags = dict[str, Sequence[Any]]


@dataclass(frozen=True)
class RealData:
    """A user's scans. `flags` are the options that select them, and `checksum` covers their voxels."""

    training_cases: Sequence[CaseReader]
    validation_cases: Sequence[CaseReader]
    fraction: float
    flags: Flags
    checksum: int


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """A training run.

    Attributes:
        options: The `--set` options, which override those of `initialisation`.
        anatomy: The simulator's label maps, by name.
        held_out: The names in `anatomy` to exclude.
        step_counts: Overrides, by stage.
        accumulation_count: An override for all stages.
    """

    initialisation: WeightInitialisation
    options: Mapping[str, Any]
    anatomy: Mapping[str, Volume]
    held_out: Sequence[str]
    real_data: RealData | None
    step_counts: Mapping[str, int]
    accumulation_count: int | None
    seed: int

    @cached_property
    def plan(self) -> TrainingPlan:
        """The engine's plan, with the options applied."""
        start = self.initialisation.manifest
        return create_engine_plan(start.engine, self.options, start)

    @cached_property
    def stages(self) -> dict[str, Stage]:
        """The stages, with the overrides applied."""
        step_fraction = FINE_TUNING_STEP_FRACTION if self.initialisation.is_fine_tuning else 1
        return {
            name: replace(
                stage,
                step_count=self.step_counts.get(name, int(step_fraction * stage.step_count)),
                accumulation_count=self.accumulation_count or stage.accumulation_count,
                # Layer-wise decay would only slow down random weights.
                get_learning_rate_scale=stage.get_learning_rate_scale if self.initialisation.load_weights else None,
            )
            for name, stage in self._get_default_stages().items()
        }

    @property
    def manifest(self) -> ModelManifest:
        """The model's manifest, without checksums. It names no directory or case, which could identify a patient."""
        start = self.initialisation.manifest
        settings = {
            "options": merge_options(self.options, start),
            "seed": self.seed,
            "anatomy": list(self._training_anatomy),
            "steps": {name: stage.step_count for name, stage in self.stages.items()},
        }
        if self.real_data:
            settings["real_scans"] = len(self.real_data.training_cases)
        if start.command:
            settings["started_from"] = start.command
        arguments = [str(word) for flag, values in self._get_flags().items() if values for word in (flag, *values)]
        return ModelManifest(
            engine=start.engine,
            inference=encode_settings(self.plan.engine),
            command=shlex.join(["toothseg", *arguments]),
            settings=settings,
            credits=list(dict.fromkeys([*start.credits, *get_anatomy_credits(self._training_anatomy)])),
        )

    def create_scan_sources(self) -> tuple[ScanSource, ScanSource]:
        """Return the sources of training scans and of validation scans."""
        simulator = Simulator(self._training_anatomy)
        if self.real_data is None:
            return ScanSource(simulator), ScanSource(simulator)
        return (
            ScanSource(simulator, self.real_data.training_cases, self.real_data.fraction),
            ScanSource(simulator, self.real_data.validation_cases, 1.0),
        )

    @property
    def _training_anatomy(self) -> dict[str, Volume]:
        return {name: volume for name, volume in sorted(self.anatomy.items()) if name not in self.held_out}

    def _get_default_stages(self) -> Mapping[str, Stage]:
        return self.plan.stages

    def _get_flags(self) -> Flags:
        return {
            "train": ["-o", "MODEL"],
            **self.initialisation.flags,
            **self._get_common_flags(),
            "--steps": [f"{name}={stage.step_count}" for name, stage in self.stages.items()],
            **(self.real_data.flags if self.real_data else {}),
        }

    def _get_common_flags(self) -> Flags:
        return {
            "--set": [f"{name}={json.dumps(value).strip('"')}" for name, value in self.options.items()],
            "--anatomy": ["ANATOMY"] if self.anatomy else [],
            "--hold-out": self.held_out,
            "--accumulate": [self.accumulation_count] if self.accumulation_count else [],
            "--seed": [self.seed],
        }
