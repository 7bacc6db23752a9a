"""Other people's text, made fit for a line of the terminal."""

from fanfold_contracts.jobs.report import visible

ERROR_PREFIX = "Error: "


def one_line(text: str) -> str:
    return visible(text).replace("\n", " ").replace("\t", " ")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
