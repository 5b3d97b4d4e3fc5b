"""What a pixel of a ground photo can show."""

from enum import IntEnum


class Kind(IntEnum):
    SKY = 0
    GROUND = 1
    TREE = 2
    BUILDING = 3
    CLUTTER = 4  # Vehicles and the like, which a map of another day lacks.
