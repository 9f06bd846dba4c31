//! The format for terminals.

use anstyle::{AnsiColor, Style};
use comfy_table::{Attribute, CellAlignment, Color, ColumnConstraint, ContentArrangement, Row, presets};

use super::document::{Block, Cell, Detail, Document, Table, Tone};
use super::text::printable;

pub fn render(document: &Document, width: u16) -> String {
    let mut lines: Vec<String> = Vec::new();
    let wrapped = |style: Style, text: &str, first: &str, rest: &str| {
        let options = textwrap::Options::new(width.into()).initial_indent(first).subsequent_indent(rest);
        // Flags and variables must stay whole.
        let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::wrap(&glue_sizes(&printable(text)), options)
            .iter()
            .map(|line| format!("{style}{}{style:#}", line.replace(GLUE, " ")))
            .collect::<Vec<_>>()
    };
    let mut after_heading = true;
    for block in document {
        if matches!(block, Block::Heading(_) | Block::Subheading(_)) && !after_heading {
            lines.push(String::new());
        }
        after_heading = matches!(block, Block::Heading(_));
        match block {
            Block::Heading(text) => lines.extend(wrapped(Style::new().bold().underline(), text, "", "")),
            Block::Subheading(text) => lines.extend(wrapped(Style::new().bold(), text, "", "  ")),
            Block::Text(tone, text) => lines.extend(wrapped(style(*tone), text, "  ", "  ")),
            Block::Table(table) => lines.extend(grid(table, width)),
            Block::Item { tone, label, text, details } => {
                let style = style(*tone).bold();
                lines.extend(wrapped(
                    Style::new(),
                    text,
                    &format!("  {style}{}{style:#} ", printable(label)),
                    "    ",
                ));
                for detail in details {
                    match detail {
                        Detail::Text(text) => lines.extend(wrapped(Style::new(), text, "    - ", "      ")),
                        Detail::Command(text) => lines.push(format!("    $ {}", printable(text))),
                    }
                }
            }
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

/// Stands for a space at which no line may break. No printable text holds it.
const GLUE: &str = "\u{fffe}";

/// Half a size at the end of a line would read as another size.
fn glue_sizes(text: &str) -> String {
    [" − ", " + ", " KiB", " MiB", " GiB", " TiB", " B ", " B.", " B,", " GB/s"]
        .into_iter()
        .fold(text.to_owned(), |text, part| {
            text.replace(part, &part.replacen(' ', GLUE, if part.contains('B') { 1 } else { 2 }))
        })
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Warning => AnsiColor::Yellow.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
        Tone::Muted => Style::new().dimmed(),
    }
}

fn cell(cell: &Cell) -> comfy_table::Cell {
    let plain = comfy_table::Cell::new(printable(&cell.text));
    match cell.tone {
        Tone::Plain => plain,
        Tone::Good => plain.fg(Color::DarkGreen),
        Tone::Warning => plain.fg(Color::DarkYellow),
        Tone::Bad => plain.fg(Color::DarkRed),
        Tone::Muted => plain.add_attribute(Attribute::Dim),
    }
}

fn grid(table: &Table, width: u16) -> Vec<String> {
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    grid.enforce_styling().style_text_only();
    grid.set_header(table.columns.iter().map(|column| cell(&Cell::new(Tone::Muted, &column.title))));
    for cells in &table.rows {
        let mut row = Row::from(cells.iter().map(cell));
        if table.one_line_rows {
            row.max_height(1);
        }
        grid.add_row(row);
    }
    for (index, (column, spec)) in grid.column_iter_mut().zip(&table.columns).enumerate() {
        column.set_padding((2, 0));
        if spec.numeric {
            column.set_cell_alignment(CellAlignment::Right);
        }
        // A size that is wrapped or cut would read as another size.
        if spec.numeric || table.one_line_rows && index + 1 < table.columns.len() {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    grid.lines().map(|line| line.trim_end().to_owned()).collect()
}
