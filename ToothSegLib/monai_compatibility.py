"""Makes MONAI 1.6 importable with PyTorch 2.16. A package that uses MONAI imports this module in its `__init__`.

PyTorch 2.16 removed `torch.jit.interface`, which decorates two classes of a MONAI network that ToothSeg does not use.
"""

import torch

if not hasattr(torch.jit, "interface"):
    vars(torch.jit)["interface"] = lambda decorated_class: decorated_class
