//! A Parquet file in; the cells of its flat columns out.

use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::bytes::Bytes;
use super::collect::{Collector, Opened, Scan, Source};
use super::limits;
use crate::diagnostic::{Error, Result};

type Outcome<T> = std::result::Result<T, ParquetError>;

const BATCH_ROWS: usize = 8192;

struct Parquet {
    bytes: Bytes,
    reader: SerializedFileReader<std::fs::File>,
}

pub(super) fn open(bytes: Bytes) -> Result<Opened> {
    let file = bytes.lock()?.file.try_clone().map_err(|cause| bytes.unreadable(cause))?;
    let reader = SerializedFileReader::new(file).map_err(|cause| bytes.unreadable(cause))?;
    let columns = reader.metadata().file_metadata().schema_descr().columns();
    let name = |column: &ColumnDescriptor| match column.path().parts() {
        [list, ..] if column.max_rep_level() > 0 => list.clone(),
        parts => parts.join("."),
    };
    let names = columns.iter().map(|column| name(column)).collect();
    Ok((names, Box::new(Parquet { bytes, reader })))
}

impl Source for Parquet {
    fn scan(&self, scan: &mut Scan) -> Result<()> {
        let failed = |cause| self.bytes.unreadable(cause);
        let _position = self.bytes.lock()?;
        let schema = self.reader.metadata().file_metadata().schema_descr();
        for (column, cells) in &scan.collectors {
            let column = schema.column(*column);
            if let Some(contents) = unusable(&column, cells) {
                let (name, file) = (&column.path().parts()[0], &self.bytes.name);
                let message = format!("column `{name}` of {file} holds {contents}");
                return Err(Error::input(message).help("save it as plain numbers or text"));
            }
        }
        // A few bytes can stand for any number of equal values, so the stated sizes come first.
        let groups = self.reader.metadata().row_groups();
        let total = |size: &dyn Fn(&RowGroupMetaData) -> i64| {
            groups.iter().map(size).fold(0_u64, |sum, x| sum.saturating_add(x.cast_unsigned()))
        };
        scan.admit(total(&RowGroupMetaData::num_rows), &self.bytes.name)?;
        limits::BYTES.check(total(&RowGroupMetaData::total_byte_size), &self.bytes.name)?;
        for index in 0..self.reader.num_row_groups() {
            let group = self.reader.get_row_group(index).map_err(failed)?;
            let rows = usize::try_from(group.metadata().num_rows()).unwrap_or(usize::MAX);
            scan.reserve(rows, &self.bytes.name)?;
            scan.rows += rows;
            for (column, cells) in &mut scan.collectors {
                let reader = group.get_column_reader(*column).map_err(failed)?;
                if read(reader, &schema.column(*column), cells).map_err(failed)? != rows {
                    return Err(self.bytes.unreadable("its columns differ in length"));
                }
            }
        }
        Ok(())
    }
}

/// What a column holds, if it is something that these cells cannot take.
fn unusable(column: &ColumnDescriptor, cells: &Collector) -> Option<&'static str> {
    use ConvertedType::{
        DATE, DECIMAL, TIME_MICROS, TIME_MILLIS, TIMESTAMP_MICROS, TIMESTAMP_MILLIS,
    };
    let (converted, logical) = (column.converted_type(), column.logical_type_ref());
    let is_time = matches!(logical, Some(LogicalType::Time(_) | LogicalType::Timestamp(_)))
        || matches!(
            converted,
            DATE | TIME_MILLIS | TIME_MICROS | TIMESTAMP_MILLIS | TIMESTAMP_MICROS
        )
        || column.physical_type() == Type::INT96;
    let is_opaque = column.physical_type() == Type::FIXED_LEN_BYTE_ARRAY && converted != DECIMAL;
    match cells {
        _ if column.max_rep_level() > 0 => Some("lists"),
        _ if logical == Some(&LogicalType::Float16) => Some("16-bit floats"),
        Collector::Numbers(_) if is_time => Some("dates or times"),
        Collector::Numbers(_) if is_opaque => Some("raw bytes"),
        _ => None,
    }
}

/// Reads one column of a row group, and counts its rows.
fn read(reader: ColumnReader, column: &ColumnDescriptor, cells: &mut Collector) -> Outcome<usize> {
    use ConvertedType::{DECIMAL, UINT_32, UINT_64};
    let converted = column.converted_type();
    // By way of its digits, a decimal is rounded once, as it would be in a text file.
    let integer = |cells: &mut Collector, value: i128| match column.type_scale() {
        scale @ 1.. if converted == DECIMAL => {
            let value = format!("{value}e-{scale}").parse().unwrap_or(f64::NAN);
            cells.push_number(value, value);
        }
        _ => cells.push_number(value as f64, value),
    };
    let bytes = |cells: &mut Collector, value: &[u8]| match value {
        [first, rest @ ..] if converted == DECIMAL && rest.len() < 16 => {
            let start = i128::from(first.cast_signed());
            integer(cells, rest.iter().fold(start, |sum, &byte| sum << 8 | i128::from(byte)));
        }
        _ if column.physical_type() == Type::BYTE_ARRAY => cells.push_text(value),
        _ => {
            cells.push_text(value.iter().map(|b| format!("{b:02x}")).collect::<String>().as_bytes())
        }
    };
    let batches = Batches { cells, defined: column.max_def_level() };
    match reader {
        ColumnReader::BoolColumnReader(r) => batches.each(r, |c, &v| c.push_number(v.into(), v)),
        ColumnReader::Int32ColumnReader(r) if converted == UINT_32 => {
            batches.each(r, |c, v| integer(c, v.cast_unsigned().into()))
        }
        ColumnReader::Int64ColumnReader(r) if converted == UINT_64 => {
            batches.each(r, |c, v| integer(c, v.cast_unsigned().into()))
        }
        ColumnReader::Int32ColumnReader(r) => batches.each(r, |c, &v| integer(c, v.into())),
        ColumnReader::Int64ColumnReader(r) => batches.each(r, |c, &v| integer(c, v.into())),
        ColumnReader::Int96ColumnReader(r) => {
            batches.each(r, |c, v| integer(c, v.to_micros().into()))
        }
        ColumnReader::FloatColumnReader(r) => batches.each(r, |c, &v| c.push_number(v.into(), v)),
        ColumnReader::DoubleColumnReader(r) => batches.each(r, |c, &v| c.push_number(v, v)),
        ColumnReader::ByteArrayColumnReader(r) => batches.each(r, |c, v| bytes(c, v.data())),
        ColumnReader::FixedLenByteArrayColumnReader(r) => {
            batches.each(r, |c, v| bytes(c, v.data()))
        }
    }
}

struct Batches<'c> {
    cells: &'c mut Collector,
    /// The definition level of a value that is not null.
    defined: i16,
}

impl Batches<'_> {
    fn each<T: DataType>(
        self,
        mut reader: ColumnReaderImpl<T>,
        push: impl Fn(&mut Collector, &T::T),
    ) -> Outcome<usize> {
        let (mut total, mut levels, mut values) = (0, Vec::new(), Vec::new());
        loop {
            levels.clear();
            values.clear();
            let (rows, ..) =
                reader.read_records(BATCH_ROWS, Some(&mut levels), None, &mut values)?;
            if rows == 0 {
                return Ok(total);
            }
            total += rows;
            // A column that cannot be null has no levels.
            levels.resize(rows, self.defined);
            let mut values = values.iter();
            for &level in &levels {
                match if level == self.defined { values.next() } else { None } {
                    Some(value) => push(self.cells, value),
                    None => self.cells.push_missing(),
                }
            }
        }
    }
}
