"""Finding the fastest number of threads by timing several.

What a barrier costs depends on how far apart the cores are and on who else wants them, and both can
change in the middle of a run. Results never depend on the number of threads, so it can too.
"""

import time

SLICE_SECONDS = 0.03
TRIAL_SECONDS = 0.002
TRIAL_SHARE = 0.02  # of the time, at most, is lost to trials


class Autotuner:
    """Keeps the latest time a step for each count of threads: the most allowed, half that, ..."""

    def __init__(self, guess: float) -> None:
        self._guess = guess
        self._seconds: dict[int, float] = {}  # the stalest first
        self._next_trial = time.perf_counter() + TRIAL_SECONDS
        self._threads = 0  # of the last slice
        self._waking = False  # whether that slice woke threads, whose caches were then cold
        self._lost = 0.0  # seconds, in this trial

    def choose(self, most: int) -> tuple[int, int]:
        """The threads to use next, and the steps to take before asking again."""
        counts = [most >> halvings for halvings in range(most.bit_length())]
        known = [count for count in self._seconds if count in counts]
        if not known:
            return most, self._steps(TRIAL_SECONDS, self._guess)
        best = min(known, key=self._seconds.__getitem__)
        if self._waking and self._threads in counts:
            return self._threads, self._steps(TRIAL_SECONDS, self._seconds[best])
        if time.perf_counter() < self._next_trial:
            return best, self._steps(SLICE_SECONDS, self._seconds[best])
        beside = [count for count in counts if best in (count >> 1, 2 * count, 2 * count + 1)]
        trial = min(beside, key=lambda count: known.index(count) if count in known else -1)
        return trial, self._steps(TRIAL_SECONDS, self._seconds[best])

    def record(self, threads: int, steps: int, seconds: float) -> None:
        self._seconds.pop(threads, None)
        self._seconds[threads] = seconds / steps
        self._waking, self._threads = threads > self._threads, threads
        now = time.perf_counter()
        if now >= self._next_trial + seconds and len(self._seconds) > 1:
            self._lost += seconds - steps * min(self._seconds.values())
            if not self._waking:
                self._next_trial = now + max(SLICE_SECONDS, self._lost / TRIAL_SHARE)
                self._lost = 0.0

    def _steps(self, seconds: float, each: float) -> int:
        return max(1, round(seconds / each))
