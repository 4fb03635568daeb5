"""Workbooks. A sheet is read as the CSV that it would be saved as, so titles and totals are handled alike."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, final

from lodtrain.data.example import Example
from lodtrain.data.readers.base import Description, File, Request
from lodtrain.data.readers.columnar import open_seekable
from lodtrain.data.readers.delimited import Csv
from lodtrain.data.readers.frames import plain
from lodtrain.data.readers.tables import Table
from lodtrain.errors import UserError, log, require_extra, suggest
from lodtrain.files import Source


@final
class Excel(Table, format="excel"):
    """A row of one sheet is an example. This needs the `tables` extra."""

    extensions = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
    options = (*Table.options, "sheet")
    is_binary = True

    def read(self, file: File, request: Request) -> Iterator[Example]:
        return Csv().read(*_as_csv(file, request))

    def describe(self, file: File, request: Request) -> Description:
        description = Csv().describe(*_as_csv(file, request))
        chosen = {"sheet": request.options.sheet} if request.options.sheet else {}
        return description._replace(options={**description.options, **chosen})


def _as_csv(file: File, request: Request) -> tuple[File, Request]:
    text = io.StringIO()
    rows = _rows(file.source, request)
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    options = replace(request.options, delimiter=",")
    return File(file.source, text=text.getvalue().split("\n")[:-1]), request._replace(options=options)


def _cell(cell: Any) -> Any:
    cell = plain(cell)
    return str(cell).lower() if isinstance(cell, bool) else cell


def _rows(source: Source, request: Request) -> list[list[Any]]:
    require_extra("tables", ["python_calamine"], source)
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with open_seekable(source) as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            names = [sheet.name for sheet in sheets]
            visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
            name = request.sheet or request.options.sheet
            if name not in names:
                # Train's sheet is only a guess at a new file's.
                if name is not None and (request.sheet or not request.is_new):
                    raise UserError(f"there is no sheet {name!r}. {suggest(name, names)}", source)
                filled = [own for own in visible if book.get_sheet_by_name(own).height] or names[:1]
                name = filled[0]
                if len(filled) > 1:
                    how = "--sheet" if request.is_new else "data.sheet, or init's --sheet,"
                    log.warning(f"{source}: read the sheet {name!r}. {how} chooses another of {filled}")
            return book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except (CalamineError, IndexError) as error:
        raise UserError(f"this is no readable workbook ({error}). Save it again as .xlsx", source) from None
