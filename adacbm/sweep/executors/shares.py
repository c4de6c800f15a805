"""How much of a GPU a trial gets."""

import math

from adacbm.errors import InputError
from adacbm.sweep.spec import Resources

MAX_TRIALS_TO_A_CARD = 4


def gpu_share(resources: Resources, gpus: int, at_once: int) -> float:
    """`auto` spreads the trials that can run at once over all cards, before it puts several on one."""
    if not isinstance(resources.gpu, str):
        if resources.gpu and not gpus:
            raise InputError(
                f"resources.gpu: is {resources.gpu:g}, but there is no GPU here. Set it to auto."
            )
        return resources.gpu
    if not gpus:
        return 0
    to_a_card = min(MAX_TRIALS_TO_A_CARD, math.ceil(at_once / gpus))
    return math.floor(100 / to_a_card) / 100
