"""The overlap of two masks."""


def compute_dice(first_mask, second_mask):
    """Return the Dice coefficient of two boolean arrays."""
    return 2 * (first_mask & second_mask).sum() / (first_mask.sum() + second_mask.sum())
