//! Tables: a header that names the columns, and a record a row. A sheet of a workbook is read as one too.

mod cells;
mod header;
mod marked;
mod plain;

use wayside_event::Schema;

pub(crate) use self::cells::needs_guard;
use self::cells::{Cells, Record};
pub(crate) use self::marked::Marked;
use crate::error::Notes;
use crate::event::{Column, EventBuilder};
use crate::layout::Layout;
use crate::lines::Lines;
use crate::reader::Decoder;
use crate::scalar::{Notation, Spelling};
use crate::survey::Shape;
use crate::{Binding, Error, Event, Options, Setting, Survey};

const TOTALS: [&str; 7] = ["total", "totals", "grand total", "sum", "summe", "gesamt", "合计"];

/// A table whose header has been read.
pub(crate) struct Table {
    pub lines: Lines,
    cells: Cells,
    pub header: Vec<String>,
    /// As it was written. It comes again where files were joined.
    header_line: Vec<u8>,
    /// How many cells a row may have. It may leave out the unnamed columns at the end.
    widths: std::ops::RangeInclusive<usize>,
    /// Whether a row may have an empty cell more than that.
    has_spare: bool,
    /// Whether `1.234` may be a thousand and more.
    pub doubts_points: bool,
    is_whole: bool,
    notes: Notes,
}

impl Table {
    pub fn open(mut lines: Lines, options: &Options, notes: &Notes, is_whole: bool) -> Result<Table, Error> {
        let found = header::find(&mut lines, options, is_whole).map_err(|e| e.fatal().on_line(lines.number()))?;
        lines.return_to(found.place);
        lines.keeping = false;
        lines.advance()?;
        let (line, is_sheet) = (lines.number(), lines.counts_rows);
        let mut cells = Cells::new(found.separator);
        cells.drops_guards = !is_sheet;
        let names = cells.split(&mut lines).map_err(|error| error.fatal().on_line(line))?;
        let is_all_quoted = (0..names.len()).all(|index| names.is_quoted(index));
        let mut header: Vec<String> = names.iter().map(|name| name.trim().to_owned()).collect();
        let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if named > Schema::MAX_FIELDS {
            let message = format!("the header has more than the limit of {} columns", Schema::MAX_FIELDS);
            return Err(Error::new(message).fatal().on_line(line));
        }
        for ((name, is_used), number) in header.iter_mut().zip(found.used).zip(1..) {
            if name.is_empty() && is_used {
                *name = format!("column_{number}");
            }
        }
        if found.has_spare {
            notes
                .add(Error::new("the rows end in one separator more than this header, which is ignored").on_line(line));
        }
        if found.has_title {
            let note = Error::new("this is taken to be the header, and what stands above it is skipped");
            notes.add(note.needs(Setting::HeaderLine).on_line(line));
        }
        let widths = if is_sheet { 0..=usize::MAX } else { named..=header.len() };
        cells.most = widths.end().saturating_add(found.has_spare.into());
        let header_line = lines.record().to_vec();
        cells.has_empty_texts = !is_sheet && !is_all_quoted;
        let [has_point, has_comma] = found.marks;
        let mut table = Table {
            doubts_points: is_sheet || has_comma || (found.separator != b',' && !has_point),
            notes: notes.clone(),
            lines,
            cells,
            header,
            header_line,
            widths,
            has_spare: found.has_spare,
            is_whole,
        };
        if found.has_units && table.row(|_, _| Ok(())).map_err(Error::fatal)?.is_some() {
            notes.add(Error::new("this row is taken to hold units, and is skipped").on_line(table.lines.number()));
        }
        Ok(table)
    }

    /// Hands over the next row that holds data.
    #[inline]
    fn row<T>(&mut self, take: impl FnOnce(&Record, &[String]) -> Result<T, Error>) -> Result<Option<T>, Error> {
        while self.lines.advance()? {
            let line = self.lines.record();
            if line.len().wrapping_sub(self.header_line.len()) <= 3 && self.repeats_header() {
                continue;
            }
            if self.is_whole && may_be_total(line, self.cells.separator) && self.skips_totals()? {
                break;
            }
            let record = self.cells.split(&mut self.lines)?;
            if record.is_blank() {
                continue;
            }
            let is_spare =
                || self.has_spare && record.len() - 1 == self.header.len() && record.iter().last() == Some("");
            if !self.widths.contains(&record.len()) && !is_spare() {
                if record.len() == 1 && is_end_mark(record.get(0)) {
                    continue;
                }
                let cells = if record.len() == 1 { "1 cell".to_owned() } else { format!("{} cells", record.len()) };
                let complaint = format!("has {cells}, but the header has {}", self.header.len());
                return Err(Error::value(&String::from_utf8_lossy(self.lines.record()), complaint));
            }
            return take(&record, &self.header).map(Some);
        }
        Ok(None)
    }

    fn repeats_header(&self) -> bool {
        let line = self.lines.record();
        self.header.len() > 1 && line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line) == self.header_line
    }

    /// Whether this is the last row, and has only a word such as `Total` and figures.
    #[cold]
    fn skips_totals(&mut self) -> Result<bool, Error> {
        let line = String::from_utf8_lossy(self.lines.record()).to_lowercase();
        let cells = line.split(char::from(self.cells.separator)).map(|cell| cell.trim_matches([' ', '"', ':']));
        let mut cells = cells.filter(|cell| !cell.is_empty());
        let is_total = cells.next().is_some_and(|label| TOTALS.contains(&label))
            && cells.next().is_some_and(header::is_value)
            && cells.all(header::is_value)
            && self.lines.is_last(self.cells.separator)?;
        if is_total {
            self.notes.add(Error::new("this row is taken to hold totals, and is skipped").on_line(self.lines.number()));
        }
        Ok(is_total)
    }

    /// Adds the next row to the survey. False at the end.
    pub fn note_next(&mut self, survey: &mut Survey, notation: &Notation, names: &[String]) -> Result<bool, Error> {
        let noted = self.row(|record, _| {
            let Some(columns) = survey.columns(None) else { return Ok(()) };
            for (index, name) in names.iter().enumerate() {
                let is_literal = notation.is_sheet && !record.is_quoted(index);
                columns.note(
                    index,
                    name,
                    Shape::of_text(record.get(index), Spelling { is_literal, ..notation.of(name) }),
                );
            }
            Ok(())
        })?;
        if noted.is_none()
            && let Some(columns) = survey.columns(None)
        {
            names.iter().enumerate().for_each(|(index, name)| columns.note(index, name, Shape::Unknown));
        }
        Ok(noted.is_some())
    }

    /// The header, with the names that columns are mapped to.
    pub fn names(&self, options: &Options) -> Vec<String> {
        let mut names: Vec<&str> = self.header.iter().map(String::as_str).collect();
        options.rename(&mut names);
        names.into_iter().map(str::to_owned).collect()
    }
}

/// Whether this is how DOS ends a file, or psql a result.
fn is_end_mark(line: &str) -> bool {
    let count = line.strip_prefix('(').and_then(|rest| rest.strip_suffix(" rows)").or(rest.strip_suffix(" row)")));
    line == "\x1a" || count.is_some_and(|count| count.parse::<u64>().is_ok())
}

/// Whether a line starts like one of the [`TOTALS`].
#[inline]
fn may_be_total(line: &[u8], separator: u8) -> bool {
    let start = line.iter().take_while(|&&byte| byte == separator || byte == b'"').count();
    let lower = line[start..].first_chunk().map(|word: &[u8; 3]| word.map(|byte| byte.to_ascii_lowercase()));
    matches!(lower.as_ref(), Some(b"tot" | b"gra" | b"sum" | b"ges" | b"\xe5\x90\x88"))
}

/// Reads rows as events of one type.
pub(crate) struct Rows {
    table: Table,
    layout: Layout,
    columns: Vec<Column>,
    builder: EventBuilder,
    warnings: Vec<Error>,
    batch: plain::Batch,
    /// Whether a first row has been read, which settles the time column. Sheets are never read in batches.
    is_under_way: bool,
}

impl Rows {
    pub fn open(table: Table, notation: Notation, binding: &Binding, options: &Options) -> Result<Rows, Error> {
        let Some(schema) = &binding.default_type else {
            return Err(Error::new("the event type of these rows is not known").needs(Setting::Type).fatal());
        };
        let in_header = |error: Error| error.fatal().on_line(table.lines.number());
        let mut layout = Layout::new(schema, binding, options);
        let names: Vec<&str> = table.header.iter().map(String::as_str).collect();
        let mut columns = layout.columns(&names, names.len(), options).map_err(in_header)?;
        if layout.knows_time() {
            layout.find_time(&mut columns, &[], &binding.times).map_err(in_header)?;
        }
        let builder = EventBuilder::new(notation, binding);
        Ok(Rows {
            warnings: layout.warnings(),
            table,
            layout,
            columns,
            builder,
            batch: Default::default(),
            is_under_way: false,
        })
    }

    #[inline(never)]
    fn read_one(&mut self) -> Result<Option<Event>, Error> {
        let read = self.table.row(|record, header| {
            if !self.layout.knows_time() {
                let values: Vec<&str> = (0..header.len()).map(|index| record.get(index)).collect();
                self.layout
                    .find_time(&mut self.columns, &values, &self.builder.notation.times)
                    .map_err(Error::fatal)?;
            }
            self.builder.start(&self.layout.schema);
            for column in &self.columns {
                let number = if column.takes_numbers() { record.number(column.index) } else { None };
                if !number.is_some_and(|number| self.builder.put_number(column, number)) {
                    self.builder.is_literal = self.builder.notation.is_sheet && !record.is_quoted(column.index);
                    self.builder.put(column, record.value(column.index), record.is_ascii)?;
                }
            }
            Ok(())
        })?;
        self.is_under_way = !self.builder.notation.is_sheet;
        Ok(read.map(|()| self.builder.finish(self.table.lines.number())))
    }
}

impl Decoder for Rows {
    fn next(&mut self) -> Result<Option<Event>, Error> {
        if self.batch.events.is_empty() && self.is_under_way {
            self.read_batch();
        }
        self.batch.events.pop_front().map_or_else(|| self.read_one(), |event| Ok(Some(event)))
    }

    fn line(&self) -> u64 {
        self.table.lines.number()
    }

    fn builder(&self) -> &EventBuilder {
        &self.builder
    }

    fn lines(&mut self) -> Option<&mut Lines> {
        (self.is_under_way && self.batch.events.is_empty()).then_some(&mut self.table.lines)
    }

    fn warnings(&mut self, _ended: bool) -> Vec<Error> {
        std::mem::take(&mut self.warnings)
    }
}
