"""The limit on a learner's size, checked before its large arrays are made."""

from brstudy.errors import UserError

MAX_BYTES = 2 * 10**9  # every worker holds one learner


def require_memory(n_bytes: int, settings: str) -> None:
    """Refuse a learner that is too large. `settings` names the keys that decide its size."""
    if n_bytes > MAX_BYTES:
        raise UserError(
            f"The learner would take {n_bytes / 1e9:,.1f} GB; the limit is {MAX_BYTES / 1e9:g} GB. "
            f"Lower {settings}."
        )
