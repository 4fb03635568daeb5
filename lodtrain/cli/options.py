"""Options that several commands share."""

import click

input_format = click.option(
    "--input-format",
    metavar="FORMAT",
    help="The file's format, such as csv. Default: by its name and content.",
)
encoding = click.option(
    "--encoding", metavar="NAME", help="The file's encoding. Default: UTF-8 or UTF-16, else that of train."
)
