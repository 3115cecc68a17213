"""The label table's SNOMED terms, for Slicer's terminology picker."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import slicer

from ..anatomy.labels import LABEL_TABLE
from ..anatomy.snomed import Term
from ..io.slicer_tags import CONTEXT

SCHEMA = "https://raw.githubusercontent.com/qiicr/dcmqi/master/doc/schemas/segment-context-schema.json#"


def loadTerminology() -> None:
    """Register every structure's term. Slicer has none for single teeth, the pulp or the mandibular canal."""
    typesByCategory: dict[Term, dict[Term, dict[str, Any]]] = defaultdict(dict)
    for definition in LABEL_TABLE.values():
        entry = typesByCategory[definition.snomed_category].setdefault(
            definition.snomed_type, _encodeTerm(definition.snomed_type, recommendedDisplayRGBValue=definition.colour)
        )
        if definition.snomed_modifier:
            modifier = _encodeTerm(definition.snomed_modifier, recommendedDisplayRGBValue=definition.colour)
            entry.setdefault("Modifier", []).append(modifier)
    categories = [
        _encodeTerm(category, showAnatomy=False, Type=list(types.values()))
        for category, types in typesByCategory.items()
    ]
    document = {
        "SegmentationCategoryTypeContextName": CONTEXT,
        "@schema": SCHEMA,
        "SegmentationCodes": {"Category": categories},
    }
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "teeth.term.json"
        path.write_text(json.dumps(document), encoding="utf-8")
        slicer.modules.terminologies.logic().LoadTerminologyFromFile(str(path))


def _encodeTerm(term: Term, **fields: Any) -> dict[str, Any]:
    code, meaning = term
    return {"CodingSchemeDesignator": "SCT", "CodeValue": str(code), "CodeMeaning": meaning, **fields}
