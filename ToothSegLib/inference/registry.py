"""The list of engines. It does not load PyTorch, so that help texts and Slicer's process can read it."""

# A key names a module of `inference.engines`, which exports `ENGINE`, and one of `training.plans`, which exports
# `create_plan`. A value maps the modules that the engine imports, besides PyTorch, to their pip requirements.
ENGINES: dict[str, dict[str, str]] = {
    "cascade": {},
    "toothnet": {},
    "unetr": {"monai": "monai>=1.3.2", "einops": "einops>=0.7"},
}
