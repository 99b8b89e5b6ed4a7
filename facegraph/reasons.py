"""The values of the `reason` column."""

KEPT = "kept"
TOO_FEW = "too few to judge"
WRONG_PERSON = "wrong person"
GARBAGE = "garbage class"
DUPLICATE = "duplicate"
NO_FACE = "no face"
TOO_SMALL = "too small"
UNREADABLE = "unreadable"
INVALID = "invalid embedding"
IGNORED = "ignored"

ALL = (
    KEPT,
    TOO_FEW,
    WRONG_PERSON,
    GARBAGE,
    DUPLICATE,
    NO_FACE,
    TOO_SMALL,
    UNREADABLE,
    INVALID,
    IGNORED,
)
