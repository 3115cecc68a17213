"""The file names and column names of an evaluation, which users' programs read."""

import pytest

from ToothSegLib.evaluation.matching import Match
from ToothSegLib.evaluation.output import write_evaluation
from ToothSegLib.evaluation.structures import DetectionStatus, StructureScore
from ToothSegLib.evaluation.summary import format_metrics, summarise_all_teeth

SUMMARY_HEADER = (
    "group,teeth,invented,dice,detection_accuracy,identification_accuracy,precision,recall,f1,"
    "assd_mm,hd95_mm,root_tip_mm,biting_edge_mm,wrong_flagged,right_flagged"
)
MATCH = Match(
    case="a",
    reference_label=11,
    predicted_label=21,
    flagged=True,
    dice=0.9,
    assd_mm=0.1,
    hd95_mm=0.2,
    apex_error_mm=0.3,
    occlusal_error_mm=0.4,
)
SUMMARY_VALUES = "1,0,0.9,1.0,0.0,1.0,1.0,1.0,0.1,0.2,0.3,0.4,1.0,"
EXPECTED_TABLES = {
    "matches.csv": [
        "case,true,found,flagged,dice,assd_mm,hd95_mm,root_tip_mm,biting_edge_mm",
        "a,11,21,True,0.9,0.1,0.2,0.3,0.4",
    ],
    "summary.csv": [SUMMARY_HEADER, f"all,{SUMMARY_VALUES}"],
    "by_number.csv": [SUMMARY_HEADER, f"11,{SUMMARY_VALUES}"],
    "by_type.csv": [SUMMARY_HEADER, f"upper central incisor,{SUMMARY_VALUES}"],
    "structures.csv": ["case,label,name,status,dice,assd_mm,hd95_mm", "a,1,Mandible,matched,0.9,0.1,0.2"],
}


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("evaluation")
    write_evaluation([MATCH], directory, [StructureScore("a", 1, "Mandible", DetectionStatus.MATCHED, 0.9, 0.1, 0.2)])
    return directory


def test_file_names(output_directory):
    assert {path.name for path in output_directory.glob("[!.]*")} == {*EXPECTED_TABLES, "by_number.png", "by_type.png"}


@pytest.mark.parametrize("name", EXPECTED_TABLES)
def test_table_columns(output_directory, name):
    assert (output_directory / name).read_text("utf-8-sig").splitlines() == EXPECTED_TABLES[name]


def test_status_values():
    assert list(DetectionStatus) == ["matched", "missed", "false_positive"]


def test_printed_metrics_use_column_names():
    columns = zip(SUMMARY_HEADER.split(",")[1:], SUMMARY_VALUES.split(","), strict=True)
    expected = [f"{column}: {value or '-'}" for column, value in columns]
    assert format_metrics(summarise_all_teeth([MATCH])).splitlines() == expected
