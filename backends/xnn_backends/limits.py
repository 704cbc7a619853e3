"""The hardware limits that a card reports. Reading them does not open it."""

from dataclasses import dataclass

WARP = 32
BLOCK_THREADS = 512  # with more, a thread would have too few registers
MOST_LOOPS = 32  # CUDA has no more queues than this between the host and a card


@dataclass(frozen=True)
class Limits:
    multiprocessors: int
    warps: int  # in a block
    shared_bytes: int  # for a block
    cooperative: bool  # whether blocks can wait for each other
    double_ratio: int  # float32's rate over float64's: 2 on the best cards, 64 on the worst

    @classmethod
    def of(cls, has: dict[str, int]) -> "Limits":
        """The limits that the attributes of a CuPy device state."""
        return cls(
            multiprocessors=has["MultiProcessorCount"],
            warps=min(BLOCK_THREADS, has["MaxThreadsPerBlock"]) // WARP,
            shared_bytes=max(has["MaxSharedMemoryPerBlock"], has["MaxSharedMemoryPerBlockOptin"]),
            cooperative=bool(has["CooperativeLaunch"]),
            double_ratio=has.get("SingleToDoublePrecisionPerfRatio") or 32,
        )
