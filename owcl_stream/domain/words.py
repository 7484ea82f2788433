"""Wording that messages share."""


def count(number: int, noun: str) -> str:
    """`1 class`, `2 classes`."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith(('s', 'x')) else 's'}"
