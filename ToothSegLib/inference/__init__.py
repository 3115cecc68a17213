"""Loading a model and predicting with it. Nothing here is specific to training."""
