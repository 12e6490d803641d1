"""The time, as MLflow counts it."""

import time


def now_ms() -> int:
    return time.time_ns() // 10**6
