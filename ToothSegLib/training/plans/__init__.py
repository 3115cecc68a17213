"""One training plan per engine, and the resolution of `--set` options."""

from collections.abc import Mapping
from typing import Any

from ...errors import ToothSegError
from ...inference.models import import_engine_module
from ...inference.serialisation import decode_settings, encode_settings
from ...io.model_manifest import ModelManifest
from ...io.model_options import apply_options
from ..stage import TrainingPlan

PRESET_OPTION = "preset"
DEFAULT_PRESET = "compact"


def create_engine_plan(
    engine: str, options: Mapping[str, Any] | None = None, start: ModelManifest | None = None
) -> TrainingPlan:
    """Return an engine's plan for `--set` options, inheriting the settings of the model `start`."""
    return import_engine_module(engine, __name__).create_plan(options or {}, start)


def merge_options(options: Mapping[str, Any], start: ModelManifest | None) -> dict[str, Any]:
    """Return the options that `start` was trained with, overridden by `options`."""
    return {**(start.settings.get("options", {}) if start else {}), **options}


def resolve_settings[Settings](
    presets: Mapping[str, Settings],
    option_paths: Mapping[str, str],
    options: Mapping[str, Any],
    start: ModelManifest | None,
) -> Settings:
    """Apply, in this order, a preset, the options of `start`, its stored inference settings, and `options`.

    Args:
        presets: Dataclasses whose field `engine` holds the inference settings.
        option_paths: The dotted path of the field that every `--set` name changes.
        options: The `--set` options of this run.
        start: The model that the run starts from.
    """
    all_options = merge_options(options, start)
    preset = all_options.pop(PRESET_OPTION, DEFAULT_PRESET)
    if not isinstance(preset, str) or preset not in presets:
        raise ToothSegError(f"There is no preset '{preset}'; the choices are: {', '.join(presets)}.")
    if unknown_names := [name for name in all_options if name not in option_paths]:
        choices = ", ".join([PRESET_OPTION, *option_paths])
        raise ToothSegError(f"The engine does not take the settings {', '.join(unknown_names)}; it takes: {choices}.")
    fields = apply_options(encode_settings(presets[preset]), option_paths, all_options)
    if start and start.inference and PRESET_OPTION not in options:
        fields = apply_options(fields | {"engine": start.inference}, option_paths, options)
    try:
        return decode_settings(type(presets[preset]), fields)
    except ValueError as error:
        path, _, cause = str(error).partition(" ")
        name = next((name for name in option_paths if option_paths[name] == path), path)
        raise ToothSegError(f"The setting {name} {cause}.") from error
