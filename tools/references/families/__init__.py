"""Each module has a function `declare(cases: Cases) -> None`, and becomes the file of the same name."""
