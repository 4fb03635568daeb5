"""CSV files, for the tasks that read and write them."""

import csv


def read_rows(path):
    """Those below the header."""
    with path.open(newline="") as file:
        return list(csv.reader(file))[1:]


def write_rows(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path
