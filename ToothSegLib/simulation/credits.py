"""The public anatomy that the simulator can read, and the credit that a model trained on it must carry."""

from collections.abc import Iterable
from string import digits

_CREDITS = {
    "jaw": "Jaw and tooth shapes, model-labelled: github.com/diku-dk/AutoJawSegment at 0387afae00ea, MIT licence.",
    "dundee": (
        'This work is based on "Permanent Dentition" '
        "(https://sketchfab.com/3d-models/permanent-dentition-2f69d7b59c3e4a6a8bcae041bd8e591b) "
        "by University of Dundee, School of Dentistry (https://sketchfab.com/DundeeDental) "
        "licensed under CC-BY-4.0 (http://creativecommons.org/licenses/by/4.0/)."
    ),
    "skull": "Skull shape: the test mask of github.com/gaudot/SlicerDentalSegmentator, Apache-2.0 licence.",
}


def get_anatomy_credits(names: Iterable[str]) -> list[str]:
    """Return the credit of each source among the anatomy `names`, such as "jaw01"."""
    sources = {name.rstrip(digits) for name in names}
    return [credit for source, credit in _CREDITS.items() if source in sources]
