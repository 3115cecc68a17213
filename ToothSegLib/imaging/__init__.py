"""Image operations on PyTorch tensors: normalisation, filters, resampling and augmentation."""
