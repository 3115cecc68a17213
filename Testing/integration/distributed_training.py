"""A script for torchrun: the real train command, which also saves every process's parameters and first batch."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[2]))
from model_files import create_block_scan

from ToothSegLib.cli.main import main
from ToothSegLib.training import batches, loop, model_training

output_directory = Path(sys.argv[1])


def train_and_record(stage, network, batch_source, run):
    def compute_losses(network, *batch):
        # In one process only, a parameter gets no gradient, as in a detector's batch without teeth.
        losses = stage.compute_losses(network, *batch)
        return losses | ({"optional": network.optional.sum()} if os.environ["RANK"] == "0" else {})

    network.optional = torch.nn.Parameter(torch.zeros(1))
    loop.train_stage(replace(stage, compute_losses=compute_losses), network, batch_source, run)
    parameters = {name: parameter.detach() for name, parameter in network.named_parameters()}
    torch.save((parameters, batch_source[0][0]), output_directory / f"{os.environ['RANK']}.pt")


model_training.train_stage = train_and_record
batches.ScanSource.sample_scan = lambda *_: create_block_scan()
options = ["--only", "finder", "--steps", "finder=2", "--accumulate", "2", "--device", "cpu"]
sys.exit(main(["train", "-o", str(output_directory / "model"), *options]))
