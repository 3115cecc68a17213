"""Score a model on a directory of labelled scans."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import (
    add_device_argument,
    add_label_options,
    add_model_argument,
    add_output_argument,
    add_overwrite_argument,
    require_train_extra,
)


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the options of `toothseg evaluate`."""
    parser.add_argument("data", type=Path, help="a directory of labelled scans")
    add_output_argument(parser, "the directory for the tables and plots")
    add_overwrite_argument(parser)
    add_label_options(parser)
    parser.add_argument("--validation", action="store_true", help="score only the patients that training holds out")
    parser.add_argument(
        "--own-numbers",
        dest="use_raw_numbers",
        action="store_true",
        help="score the engine's numbers, before arch numbering",
    )
    add_model_argument(parser)
    add_device_argument(parser)


def run_command(options: Namespace) -> None:
    """Segment every case, write the tables and plots, and print the summary."""
    from tqdm import tqdm

    from ..anatomy.labels import Layer
    from ..inference.models import load_model
    from ..io.datasets import find_cases, split_by_patient
    from ..pipeline import predict_raw_teeth, predict_structures
    from ..progress import StageTimer
    from ..results.structure import Tooth

    with require_train_extra():
        from ..evaluation.matching import match_teeth
        from ..evaluation.output import write_evaluation
        from ..evaluation.structures import score_structures
        from ..evaluation.summary import format_metrics, summarise_all_teeth

    cases = find_cases(options.data, options.scheme, options.flip)
    model = load_model(options.model, options.device)
    matches = []
    structure_scores = []
    for case in tqdm(split_by_patient(cases)[1] if options.validation else cases, unit="scan"):
        image, layers = case.read_layers()
        if options.use_raw_numbers:
            teeth = predict_raw_teeth(image, model)
        else:
            structures = predict_structures(image, model, StageTimer())
            teeth = tuple(structure for structure in structures if isinstance(structure, Tooth))
            structure_scores += score_structures(case.name, structures, layers, model.engine.classes)
        matches += match_teeth(case.name, teeth, layers[Layer.TEETH])
    if model.note:
        print(model.note)
    print(format_metrics(summarise_all_teeth(matches)))
    write_evaluation(matches, options.out, structure_scores, overwrite=options.overwrite)
    print(f"The tables and plots are in {options.out}.")
