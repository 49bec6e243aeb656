"""Each prompt repeats the persona and the history of the last, so results are kept by text."""

from typing import Generic, TypeVar

_MAX_CHARACTERS = 2_000_000
_ENTRY_COST = 100

_Result = TypeVar("_Result")


class Memo(dict[str, _Result], Generic[_Result]):
    """It starts afresh when it is full, which costs one more reading of each prompt in use."""

    _size = 0

    def keep(self, text: str, result: _Result) -> _Result:
        self._size += len(text) + _ENTRY_COST
        if self._size > _MAX_CHARACTERS:
            self.clear()
        else:
            self[text] = result
        return result

    def clear(self) -> None:
        super().clear()
        self._size = 0
