"""Renumbering of teeth. The functions return a new mapping with the same keys, and keep the numbers unique."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from ..anatomy.fdi import LABELS, get_arch, get_class_label, mirror_label
from ..anatomy.labels import Kind
from ..errors import ToothSegError
from .structure import Tooth

type Teeth = Mapping[str, Tooth]
# Index steps along an arch, towards the patient's right and left.
STEP_RIGHT = -1
STEP_LEFT = 1


def list_free_numbers(teeth: Teeth) -> list[int]:
    """Return the labels of the teeth layer that no tooth has."""
    used_numbers = {tooth.number for tooth in teeth.values()}
    return [number for number in LABELS if number not in used_numbers]


def renumber_tooth(teeth: Teeth, key: str, number: int) -> Teeth:
    """Assign `number` to the tooth at `key`. A tooth that already has it gets the previous number, and is flagged.

    A tooth that becomes an implant or a supernumerary tooth gets a free label instead, since those imply no position.
    """
    previous_number = teeth[key].number
    free_numbers = list_free_numbers(teeth)
    class_label = get_class_label(number)
    if number not in free_numbers and class_label != get_class_label(previous_number):
        number = next((label for label in free_numbers if get_class_label(label) == class_label), number)
    displaced = {
        displaced_key: replace(tooth, number=previous_number, confidence=0.0, checked=False)
        for displaced_key, tooth in teeth.items()
        if tooth.number == number != previous_number
    }
    return {**teeth, **displaced, key: _assign_number(teeth[key], number)}


def shift_numbers(teeth: Teeth, keys: Collection[str], step: int) -> Teeth:
    """Shift the teeth at `keys` by `STEP_RIGHT` or `STEP_LEFT`, with the adjacent teeth up to the next gap."""
    used_numbers = {tooth.number for tooth in teeth.values()}
    new_numbers = {}
    for key in keys:
        if teeth[key].definition.kind is not Kind.TOOTH:
            raise ToothSegError(
                "An extra tooth or an implant has no position in the arch, so give it a number instead."
            )
        number = teeth[key].number
        arch = get_arch(number)
        while number in used_numbers:
            index = arch.index(number) + step
            if not 0 <= index < len(arch):
                raise ToothSegError(f"There is no gap between tooth {teeth[key].number} and that end of the arch.")
            new_numbers[number] = arch[index]
            number = arch[index]
    return {
        key: _assign_number(tooth, new_numbers[tooth.number]) if tooth.number in new_numbers else tooth
        for key, tooth in teeth.items()
    }


def swap_sides(teeth: Teeth) -> Teeth:
    """Give every tooth its contralateral number, for a scan that was stored mirrored. The masks are unchanged."""
    return {key: replace(tooth, number=mirror_label(tooth.number)) for key, tooth in teeth.items()}


def _assign_number(tooth: Tooth, number: int) -> Tooth:
    return replace(tooth, number=number, confidence=1.0)
