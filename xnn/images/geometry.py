"""The size of a frame, and of the box in it that the digit fills."""

SIDE, BOX = 28, 20
SHAPE = SIDE, SIDE
