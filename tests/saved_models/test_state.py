import numpy as np
import pytest

from brstudy.saved_models.state import arrays_of, restore


class Lazy:
    """Its memory starts as None, and its history as an empty list."""

    def __init__(self):
        self.weights, self.count, self.memory, self.history = np.zeros(2), 0, None, []

    def learn(self):
        self.weights += 1
        self.count, self.memory = 3, np.arange(4.0)
        self.history.append(np.ones(2))
        return self

    def state(self):
        history = {str(i): entry for i, entry in enumerate(self.history)}
        return {"w": self.weights, "count": self.count, "memory": self.memory, "history": history}

    def restore(self, state):
        self.count, self.memory = int(state["count"]), state["memory"]
        self.history = list(state["history"].values())


def test_parts_that_start_empty_come_back():
    restore(fresh := Lazy(), arrays_of(Lazy().learn()))
    assert (fresh.count, list(fresh.memory), len(fresh.history)) == (3, [0, 1, 2, 3], 1)
    assert list(fresh.weights) == [1, 1]


@pytest.mark.parametrize(
    ("forgotten", "message"),
    [
        ("count", "'count' was not restored"),
        ("memory", "'memory' has no place"),
        ("history", "'history.0' has no place"),
    ],
)
def test_a_part_that_restore_forgets_is_an_error(forgotten, message):
    class Forgetful(Lazy):
        def restore(self, state):
            super().restore(state)
            setattr(self, forgotten, getattr(Lazy(), forgotten))

    with pytest.raises(ValueError, match=message):
        restore(Forgetful(), arrays_of(Lazy().learn()))


@pytest.mark.parametrize("name", ["w", "count"])
def test_a_part_that_the_file_lacks_is_an_error(name):
    stored = arrays_of(Lazy().learn())
    del stored[name]
    with pytest.raises(ValueError, match=f"lacks '{name}'"):
        restore(Lazy(), stored)


def test_only_numbers_can_be_saved():
    lazy = Lazy()
    lazy.memory = [object()]
    with pytest.raises(TypeError, match="memory is a list"):
        arrays_of(lazy)
