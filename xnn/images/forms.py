"""Ways to write each digit, as the paths of a pen.

A path is made of points "u,v", to the right and downwards, with the digit about 100 high.
The pen curves through the points of a stroke. It turns a corner at "|" and is lifted at ";".
"""

from typing import NamedTuple


class Form(NamedTuple):
    digit: int
    share: int  # how often it is drawn, relative to the others
    path: str


FORMS = (
    # A 1 with an upstroke: short, long, from the foot, sagging, and on a base.
    Form(1, 3, "25,35 40,18 55,0 | 54,50 53,100"),
    Form(1, 4, "12,55 35,28 55,0 | 55,50 55,100"),
    Form(1, 3, "12,80 32,40 48,0 | 54,50 62,100"),
    Form(1, 2, "5,52 33,35 55,0 | 53,50 53,100"),
    Form(1, 1, "22,32 38,17 52,0 | 52,50 52,100 ; 24,100 80,100"),
    # A 7 with a bar: plain, with a serif, with a wavy top, and starting with a curl.
    Form(7, 2, "10,2 42,1 72,0 | 55,50 38,100 ; 22,52 85,50"),
    Form(7, 1, "10,22 11,2 | 42,1 72,0 | 58,50 45,100 ; 28,54 85,52"),
    Form(7, 1, "8,10 22,0 48,7 72,0 | 52,50 35,100 ; 15,56 50,51 90,48"),
    Form(7, 1, "12,14 14,0 28,2 24,16 | 48,14 72,0 | 55,50 42,100 ; 24,60 80,56"),
    # A 9 whose tail curls to the left: round, flat, and hooked.
    Form(9, 2, "68,12 45,0 17,14 17,38 42,45 69,18 | 71,55 62,88 38,100 12,86"),
    Form(9, 1, "68,8 42,0 15,16 20,42 48,44 70,22 | 70,60 58,90 32,100 5,98"),
    Form(9, 1, "62,8 42,0 20,14 22,34 45,36 64,12 | 68,55 62,88 38,100 14,90 10,72"),
    # The usual forms, so that the look of a drawn stroke says nothing about its digit.
    Form(0, 2, "48,0 20,15 10,55 22,92 48,99 70,75 74,35 60,5 38,5"),
    Form(1, 1, "52,0 51,50 50,100"),
    Form(2, 1, "14,22 36,1 62,8 64,38 40,70 10,98 | 45,97 80,98"),
    Form(2, 1, "16,22 40,0 64,14 58,55 32,94 10,92 16,74 45,84 66,99 84,88"),
    Form(3, 2, "14,12 42,0 65,14 58,37 34,47 | 62,54 72,78 46,100 10,88"),
    Form(4, 1, "55,0 32,34 6,66 | 45,66 84,65 ; 57,2 57,50 57,100"),
    Form(4, 2, "52,0 34,21 16,42 | 38,42 62,42 ; 53,2 53,50 53,100"),
    Form(4, 1, "30,0 19,30 8,60 | 45,60 80,58 ; 60,25 58,62 56,100"),
    Form(5, 2, "74,0 48,1 22,2 | 17,44 | 45,38 70,56 66,86 40,100 10,90"),
    Form(6, 2, "62,2 34,14 14,52 18,88 44,100 70,82 62,54 36,54 16,72"),
    Form(7, 1, "8,2 42,1 74,0 | 55,50 38,100"),
    Form(8, 2, "64,14 42,0 18,16 36,44 66,70 56,97 24,97 14,72 42,44 66,16"),
    Form(9, 1, "68,12 45,0 15,16 15,42 42,46 69,14 | 66,55 62,100"),
)
