"""A table, as Markdown or for a terminal."""

from collections.abc import Iterable, Sequence

from .figures import MISSING


class Table:
    """The first `labels` cells of a row name it. A row with no figure after them is left out."""

    def __init__(self, head: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> None:
        self._head, self._labels = head, labels
        self._rows = [row for row in rows if any(cell != MISSING for cell in row[labels:])]

    def __bool__(self) -> bool:
        return bool(self._rows)

    def markdown(self) -> str:
        rule = ["---"] * self._labels + ["--:"] * (len(self._head) - self._labels)
        return "\n".join(f"| {' | '.join(row)} |" for row in (self._head, rule, *self._rows))

    def text(self) -> str:
        rows = [
            [it.replace("**", "").replace("`", "") for it in row]
            for row in (self._head, *self._rows)
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

        def pad(index: int, cell: str) -> str:
            return (cell.ljust if index < self._labels else cell.rjust)(widths[index])

        return "\n".join("  ".join(pad(*it) for it in enumerate(row)).rstrip() for row in rows)
