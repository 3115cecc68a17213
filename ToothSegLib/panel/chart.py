"""The dental chart: a button for every tooth position, with the patient's right on the left."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial

import qt
from slicer.i18n import tr as _

from ..anatomy.fdi import ARCHES, PRIMARY
from ..anatomy.palette import get_tooth_colour
from ..scene.review import Review
from .messages import MessageLine, Widget

MIDLINE_COLUMN = 9
MIDLINE_WIDTH_PIXELS = 4
MIN_BUTTON_WIDTH_PIXELS = 22
# Text is black on a colour whose red + 2 * green exceeds this.
LIGHT_COLOUR_THRESHOLD = 400


class _State(Enum):
    MISSING = auto()
    FLAGGED = auto()
    PRESENT = auto()


BORDER_BY_STATE = {_State.MISSING: "1px dashed gray", _State.FLAGGED: "2px solid red", _State.PRESENT: "1px solid gray"}
TOOLTIP_BY_STATE = {
    _State.MISSING: _("{tooth}: missing"),
    _State.FLAGGED: _("{tooth}: doubtful"),
    _State.PRESENT: _("{tooth}: present"),
}


class Chart:
    """The buttons, by FDI number. `onClick` receives the number, and its errors are shown in `line`."""

    def __init__(self, frame: Widget, line: MessageLine, onClick: Callable[[int], None]) -> None:
        self.buttons: dict[int, Widget] = {}
        layout = qt.QGridLayout(frame)
        layout.setSpacing(1)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setColumnMinimumWidth(MIDLINE_COLUMN, MIDLINE_WIDTH_PIXELS)
        layout.addWidget(qt.QLabel(_("R")), 0, 0, len(ARCHES), 1)
        layout.addWidget(qt.QLabel(_("L")), 0, 2 * MIDLINE_COLUMN, len(ARCHES), 1)
        for row, arch in enumerate(ARCHES):
            for column, number in enumerate(arch, MIDLINE_COLUMN - len(arch) // 2):
                button = qt.QPushButton()
                button.minimumWidth = MIN_BUTTON_WIDTH_PIXELS
                button.connect("clicked()", line.wrapWithErrorDisplay(partial(onClick, number)))
                layout.addWidget(button, row, column + (column >= MIDLINE_COLUMN))
                self.buttons[number] = button

    def updateButtons(self, review: Review) -> None:
        """Show the teeth, flags and selection of `review`."""
        reasons = review.getReviewReasons()
        toothIdByNumber = {tooth.number: toothId for toothId, tooth in review.teeth.items()}
        hasPrimaryTeeth = not toothIdByNumber.keys().isdisjoint(PRIMARY)
        for number, button in self.buttons.items():
            toothId = toothIdByNumber.get(number)
            state = _State.MISSING if toothId is None else _State.FLAGGED if toothId in reasons else _State.PRESENT
            button.visible = hasPrimaryTeeth or number not in PRIMARY
            button.text = f"{review.notation.format_code(number)}\n{'?' if state is _State.FLAGGED else ' '}"
            button.toolTip = TOOLTIP_BY_STATE[state].format(tooth=review.notation.format_title(number))
            style = _createStyle(
                number, state, isSelected=toothId in review.selectedIds or number == review.selectedGap
            )
            if button.styleSheet != style:
                button.styleSheet = style


def _createStyle(number: int, state: _State, *, isSelected: bool) -> str:
    red, green, blue = get_tooth_colour(number)
    textColour = "black" if red + 2 * green > LIGHT_COLOUR_THRESHOLD else "white"
    fill = "color: gray" if state is _State.MISSING else f"background: rgb({red},{green},{blue}); color: {textColour}"
    border = "3px solid palette(text)" if isSelected else BORDER_BY_STATE[state]
    return f"QPushButton {{ font-size: 10px; padding: 0; min-height: 28px; {fill}; border: {border} }}"
