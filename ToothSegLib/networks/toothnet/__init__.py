"""ToothNet (Cui, Li and Wang, CVPR 2019). docs/toothnet.md maps the paper to these files."""
