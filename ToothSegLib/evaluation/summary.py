"""Aggregate metrics for groups of teeth."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from ..anatomy.fdi import LABELS, get_class_label
from ..anatomy.labels import LABEL_TABLE, Kind
from ..io.tables import DECIMAL_COUNT, get_column_names
from .matching import Match

# A tooth with a lower Dice needs manual correction.
MIN_CORRECT_DICE = 0.8


@dataclass(frozen=True, kw_only=True)
class GroupMetrics:
    """A row of summary.csv, by_number.csv or by_type.csv. A metric is None if no tooth contributes to it.

    Let G be the reference teeth, D the predicted teeth, and L the matched teeth with the correct number. As in ToothNet
    and DEMAE, detection accuracy is |D| / |D or G|, which false positives do not lower, and identification accuracy is
    |L| / |D or G|. A prediction is correct if it is in L and its Dice is at least `MIN_CORRECT_DICE`.
    """

    group: str
    tooth_count: int = field(metadata={"column": "teeth"})
    false_positive_count: int = field(metadata={"column": "invented"})
    dice: float | None
    detection_accuracy: float | None
    identification_accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    assd_mm: float | None
    hd95_mm: float | None
    apex_error_mm: float | None = field(metadata={"column": "root_tip_mm"})
    occlusal_error_mm: float | None = field(metadata={"column": "biting_edge_mm"})
    incorrect_flagged_fraction: float | None = field(metadata={"column": "wrong_flagged"})
    correct_flagged_fraction: float | None = field(metadata={"column": "right_flagged"})


def summarise_matches(group: str, matches: Sequence[Match]) -> GroupMetrics:
    """Aggregate `matches` into a row named `group`. Missed teeth count as Dice 0; distances are over matched teeth."""
    references = [match for match in matches if match.reference_label]
    predictions = [match for match in matches if match.predicted_label]
    pairs = [match for match in references if match.predicted_label]
    return GroupMetrics(
        group=group,
        tooth_count=len(references),
        false_positive_count=len(predictions) - len(pairs),
        dice=_compute_mean([match.dice for match in references]),
        detection_accuracy=_compute_ratio(len(predictions), len(matches)),
        identification_accuracy=_compute_ratio(sum(map(_has_correct_number, pairs)), len(matches)),
        precision=_compute_ratio(len(pairs), len(predictions)),
        recall=_compute_ratio(len(pairs), len(references)),
        f1=_compute_ratio(2 * len(pairs), len(predictions) + len(references)),
        assd_mm=_compute_mean([match.assd_mm for match in pairs]),
        hd95_mm=_compute_mean([match.hd95_mm for match in pairs]),
        apex_error_mm=_compute_mean([match.apex_error_mm for match in pairs]),
        occlusal_error_mm=_compute_mean([match.occlusal_error_mm for match in pairs]),
        incorrect_flagged_fraction=_compute_mean([match.flagged for match in predictions if not _is_correct(match)]),
        correct_flagged_fraction=_compute_mean([match.flagged for match in predictions if _is_correct(match)]),
    )


def summarise_all_teeth(matches: Sequence[Match]) -> GroupMetrics:
    """Aggregate all matches except implants, which data sets seldom label."""
    return summarise_matches("all", [match for match in matches if LABEL_TABLE[match.label].kind is not Kind.IMPLANT])


def summarise_by_number(matches: Sequence[Match]) -> list[GroupMetrics]:
    """Return a row for every label that occurs. A false positive counts under its predicted label."""
    groups = {label: [match for match in matches if match.label == label] for label in LABELS}
    return [summarise_matches(str(label), group) for label, group in groups.items() if group]


def summarise_by_type(matches: Sequence[Match]) -> list[GroupMetrics]:
    """Return a row for every tooth type that occurs, such as "upper canine", with both sides pooled."""
    types = {label: LABEL_TABLE[label].name.lower().replace(" right", "").replace(" left", "") for label in LABELS}
    groups = {name: [match for match in matches if types[match.label] == name] for name in types.values()}
    return [summarise_matches(name, group) for name, group in groups.items() if group]


def format_metrics(metrics: GroupMetrics) -> str:
    """Return a line "column: value" for every metric, under its stored column name."""
    values = {column: getattr(metrics, name) for name, column in get_column_names(metrics).items() if name != "group"}
    return "\n".join(
        f"{column}: {'-' if value is None else round(value, DECIMAL_COUNT)}" for column, value in values.items()
    )


def _has_correct_number(match: Match) -> bool:
    return get_class_label(match.reference_label or 0) == get_class_label(match.predicted_label or 0)


def _is_correct(match: Match) -> bool:
    return _has_correct_number(match) and (match.dice or 0) >= MIN_CORRECT_DICE


def _compute_ratio(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None


def _compute_mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
