"""Training, fine-tuning and pre-training."""
