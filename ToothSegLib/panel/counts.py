"""Counts of structures, as sentences that need no plural forms."""

from collections import Counter
from collections.abc import Iterable

from slicer.i18n import tr as _

from ..anatomy.labels import Kind
from ..results.structure import Structure
from .messages import joinSentences


def formatCounts(structures: Iterable[Structure]) -> str:
    """Return sentences such as "Teeth: 27. Implants: 1."."""
    countByKind = Counter(structure.definition.kind for structure in structures)
    toothCount = countByKind[Kind.TOOTH] + countByKind[Kind.SUPERNUMERARY]
    implantCount = countByKind[Kind.IMPLANT]
    remainingCount = countByKind.total() - toothCount - implantCount
    return joinSentences(
        _("Teeth: {count}.").format(count=toothCount),
        _("Implants: {count}.").format(count=implantCount) if implantCount else None,
        _("Other structures: {count}.").format(count=remainingCount) if remainingCount else None,
    )
