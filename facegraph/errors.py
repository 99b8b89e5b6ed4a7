"""The one error that users are meant to see."""


class FaceGraphError(ValueError):
    """Bad input or a missing resource. The message is one line: the cause, then the remedy."""
