//! CSV as a table, with its header on every page.

use csv::{ReaderBuilder, StringRecord};

use super::fonts::CELL;
use super::line::{Line, Shaper, lines};
use super::pages::{Frame, Pages, ROWS_MAX, too_long};
use super::{SMALL_SIZE, USUAL_SIZE, visible};
use crate::document::Layout;
use crate::fault::{Fault, Result};
use crate::job::{Orientation, Scaling};

/// Widths, in ems.
const GUTTER: f32 = 2.0 * CELL;
/// A longer cell wraps before the font shrinks for it.
const CELL_MAX: f32 = 40.0 * CELL;
/// A longer word is broken before the table is split for it.
const WORD_MAX: f32 = 24.0 * CELL;
/// A table that would need a smaller font, in points, turns the paper.
const UPRIGHT_SIZE_MIN: f32 = 7.0;
/// How many rows show the separator, or may be a title.
const FIRST_ROWS: usize = 50;

#[derive(Clone, Copy, Default)]
struct Column {
    index: usize,
    /// Its longest line and its longest word.
    whole: f32,
    least: f32,
    has_words: bool,
    width: f32,
}

pub(crate) fn tabulate(text: &str, layout: &Layout) -> Result<Vec<u8>> {
    let records = parse(text)?;
    let is_title = |record: &StringRecord| record.iter().skip(1).all(is_blank);
    let titles = records.iter().take(FIRST_ROWS).position(|record| !is_title(record)).unwrap_or(0);
    let (titles, rows) = records.split_at(titles);
    let mut shaper = Shaper::new(text);
    for title in titles {
        lines(&visible(&title[0])).try_for_each(|line| shaper.measure(line).map(drop))?;
    }
    let columns = measure(rows, &mut shaper)?;
    let (frame, size) = choose_page(&columns, layout);
    let mut pages = Pages::new(shaper, frame, size);
    let parts = split(&columns, pages.width());
    if parts.len() * rows.len() > ROWS_MAX {
        return Err(too_long());
    }
    for part in parts {
        for title in titles {
            for line in lines(&visible(&title[0])) {
                let line = pages.shaper.shape(line, None)?;
                pages.flow(line)?;
            }
        }
        draw(rows, &part, &mut pages)?;
        pages.turn()?;
    }
    pages.finish()
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// The rows that are not empty, of which there is at least one.
fn parse(text: &str) -> Result<Vec<StringRecord>> {
    let text = text.trim_start_matches(['\u{feff}', '\r', '\n']);
    let (first, rest) = text.split_once(['\r', '\n']).unwrap_or((text, ""));
    let (text, separator) = match first.replace('"', "").to_ascii_lowercase().as_bytes() {
        [b's', b'e', b'p', b'=', separator, padding @ ..]
            if separator.is_ascii() && padding.iter().all(|byte| byte == separator || *byte == b' ') =>
        {
            (rest, *separator)
        }
        _ => (text, find_separator(text)),
    };
    let records: Vec<_> = records(text, separator).take(ROWS_MAX + 1).collect();
    match records.len() {
        0 => Err(Fault::Permanent("the table is empty".to_owned())),
        1..=ROWS_MAX => Ok(records),
        _ => Err(too_long()),
    }
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let reader = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // Such a reader finds no fault in UTF-8.
    reader.into_records().flatten().filter(|record| !record.iter().all(is_blank))
}

/// The one that divides the most rows, and the most alike. Commas lose a tie, since they are also in numbers.
fn find_separator(text: &str) -> u8 {
    let merit = |separator: &u8| {
        let lengths: Vec<_> = records(text, *separator).take(FIRST_ROWS).map(|record| record.len()).collect();
        let divided: Vec<_> = lengths.iter().filter(|&&length| length > 1).collect();
        let alike =
            divided.iter().map(|length| divided.iter().filter(|other| *other == length).count()).max();
        let is_likely = *separator == b',' || 2 * divided.len() >= lengths.len();
        // Quoted line breaks make more rows for a wrong separator, so shares are compared.
        let share = |count: usize| 1000 * count / lengths.len().max(1);
        (is_likely, share(divided.len()), share(alike.unwrap_or(0)))
    };
    b"|,;\t".iter().copied().max_by_key(merit).unwrap_or(b',')
}

/// The columns that are not empty.
fn measure(rows: &[StringRecord], shaper: &mut Shaper<'_>) -> Result<Vec<Column>> {
    let count = rows.iter().map(StringRecord::len).max().unwrap_or(0);
    if count > ROWS_MAX {
        return Err(too_long());
    }
    let mut columns: Vec<_> = (0..count).map(|index| Column { index, ..Column::default() }).collect();
    for (number, row) in rows.iter().enumerate() {
        for (column, cell) in columns.iter_mut().zip(row) {
            column.has_words |= number > 0 && cell.contains(char::is_alphabetic);
            for line in lines(visible(cell).trim()) {
                let width = shaper.measure(line)?;
                column.whole = column.whole.max(width);
                if width > column.least && column.least < WORD_MAX {
                    for word in line.split(' ') {
                        column.least = column.least.max(shaper.measure(word)?.min(WORD_MAX));
                    }
                }
            }
        }
    }
    columns.retain(|column| column.whole > 0.0);
    Ok(columns)
}

fn span(columns: &[Column], width: impl Fn(&Column) -> f32) -> f32 {
    columns.iter().map(|column| width(column) + GUTTER).sum::<f32>().max(2.0 * GUTTER) - GUTTER
}

/// Which way up the paper is, and the font size.
fn choose_page(columns: &[Column], layout: &Layout) -> (Frame, f32) {
    let (roomy, tight) =
        (span(columns, |column| column.whole.min(CELL_MAX)), span(columns, |column| column.least));
    let mut frame = Frame::new(layout);
    if layout.orientation.is_none() && !layout.paper.is_roll() && frame.width / roomy < UPRIGHT_SIZE_MIN {
        frame = Frame::new(&Layout { orientation: Some(Orientation::Landscape), ..*layout });
    }
    let least = match layout.scaling {
        Scaling::None => USUAL_SIZE,
        Scaling::Auto | Scaling::Crop => SMALL_SIZE,
        Scaling::Fit | Scaling::Fill => (frame.width / tight).min(SMALL_SIZE).max(frame.smallest_size),
    };
    (frame, (frame.width / roomy).min(USUAL_SIZE).max(least))
}

/// Parts that each fit the `room`, with their widths set. Each repeats the first column, if that is narrow.
fn split(columns: &[Column], room: f32) -> Vec<Vec<Column>> {
    let key = columns.first().filter(|first| first.least <= room / 3.0);
    let (mut parts, mut part) = (Vec::new(), Vec::new());
    for &column in columns {
        let column = Column { least: column.least.min(room), ..column };
        let overflows =
            |part: &[Column]| span(part, |column| column.least) + GUTTER + column.least > room + 0.01;
        if !part.is_empty() && overflows(&part) {
            parts.push(part);
            part = key.copied().into_iter().filter(|&key| !overflows(&[key])).collect();
        }
        part.push(column);
    }
    parts.push(part);
    parts.iter_mut().for_each(|part| widen(part, room));
    parts
}

/// Shares out the spare room, so that the columns that lack the least are the first to need no wrapping.
fn widen(columns: &mut [Column], room: f32) {
    let mut spare = (room - span(columns, |column| column.least)).max(0.0);
    let mut columns: Vec<_> = columns.iter_mut().collect();
    columns.sort_by(|a, b| (a.whole - a.least).total_cmp(&(b.whole - b.least)));
    for (left, column) in (1..=columns.len()).rev().zip(columns) {
        column.width = column.whole.min(column.least + spare / left as f32);
        spare -= column.width - column.least;
    }
}

fn draw(rows: &[StringRecord], columns: &[Column], pages: &mut Pages<'_>) -> Result<()> {
    let width = span(columns, |column| column.width);
    let header = wrap(&rows[0], columns, pages)?;
    let rows_on_page = (pages.height() / pages.shaper.pitch()) as usize;
    let repeats_header = header.len() <= rows_on_page / 2;
    let turn = |pages: &mut Pages<'_>, with_header: bool| {
        pages.turn()?;
        if with_header {
            header.iter().try_for_each(|strip| put(strip.clone(), true, pages))?;
            pages.rule(width, 0.9);
        }
        Ok::<_, Fault>(())
    };
    for (number, row) in rows.iter().enumerate() {
        let (strips, is_header) = (wrap(row, columns, pages)?, number == 0);
        // Only a row that would take much of a page is divided between two.
        if !is_header && strips.len() <= rows_on_page / 3 && !pages.has_room(strips.len()) {
            turn(pages, repeats_header)?;
        }
        for strip in strips {
            if !pages.has_room(1) {
                turn(pages, repeats_header && !is_header)?;
            }
            put(strip, is_header, pages)?;
        }
        pages.rule(width, if is_header { 0.9 } else { 0.36 });
    }
    Ok(())
}

/// The lines that stand side by side, each with its distance from the left.
type Strip = Vec<(f32, Line)>;

fn wrap(row: &StringRecord, columns: &[Column], pages: &mut Pages<'_>) -> Result<Vec<Strip>> {
    let (mut strips, mut left) = (vec![Strip::new()], 0.0);
    for column in columns {
        let mut depth = 0;
        for line in lines(visible(row.get(column.index).unwrap_or_default()).trim()) {
            for line in pages.shaper.shape(line, None)?.wrap(column.width) {
                let is_at_right = line.is_rtl || !column.has_words;
                let indent = if is_at_right { column.width - line.width() } else { 0.0 };
                if depth == strips.len() {
                    strips.push(Strip::new());
                }
                strips[depth].push((left + indent, line));
                depth += 1;
            }
            if depth > ROWS_MAX {
                return Err(too_long());
            }
        }
        left += column.width + GUTTER;
    }
    Ok(strips)
}

fn put(strip: Strip, is_bold: bool, pages: &mut Pages<'_>) -> Result<()> {
    strip.into_iter().for_each(|(x, line)| pages.put(x, line, is_bold));
    pages.end_row()
}

#[cfg(fuzzing)]
impl crate::Parsers {
    pub(crate) fn table(text: &str) {
        _ = parse(text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_separator_is_found_and_cells_stay_as_they_are() {
        for (text, cells) in [
            ("a,b\r\n\"1,5\",007\r\n", "a¦b/1,5¦007"),
            ("a;b\n1,5;2,5\n", "a¦b/1,5¦2,5"),
            ("x;1,5\ny;2,5", "x¦1,5/y¦2,5"),
            ("a\tb\n1,5\t=1+1;2", "a¦b/1,5¦=1+1;2"),
            ("\u{feff}sep=;\r\na,b;c\r\n", "a,b¦c"),
            ("\"SEP=|\"\na|b,c", "a¦b,c"),
            ("a;b\n1;\"x,y\nz,\"\"w\"\"\nv,u\"", "a¦b/1¦x,y\nz,\"w\"\nv,u"),
            ("Stock, May\n\na;b;c\n;;\n1;2\n1;2;3;4", "Stock, May/a¦b¦c/1¦2/1¦2¦3¦4"),
            ("name\nAda; Bo\nCy\nDi", "name/Ada; Bo/Cy/Di"),
        ] {
            let rows: Vec<_> = parse(text).unwrap().iter().map(|row| Vec::from_iter(row).join("¦")).collect();
            assert_eq!(rows.join("/"), cells);
        }
        assert!(parse(",,\n\n").is_err());
    }
}
