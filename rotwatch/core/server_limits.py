"""What counts as evidence that a server cuts prompts. Traffic, the probe and the report all go by it."""

CUT_BELOW = 0.6  # of the tokens sent; tokenizers differ by less
SAME_COUNT = 0.02  # counts this close are the same
_MIN_CUT_CALLS = 3
_MIN_CUT_SHARE = 0.1


def shows_limit(cut: int, reached: int) -> bool:
    """Whether a size is a server's limit, when `cut` of the calls that `reached` it look cut.

    An odd text or a poor estimate makes a whole prompt look cut now and then, so busy traffic always has a few.
    """
    return cut >= max(_MIN_CUT_CALLS, _MIN_CUT_SHARE * reached)
