//! A Stata `.dta` file in, cells out. A labelled variable gives its codes, and what they are called.

use std::fs::File;
use std::io::BufReader;

use dta::stata::dta::dta_error::DtaError;
use dta::stata::dta::dta_reader::DtaReader;
use dta::stata::dta::long_string_table::LongStringTable;
use dta::stata::dta::record_reader::RecordReader;
use dta::stata::dta::value::Value;
use dta::stata::dta::value_label_table::ValueLabelTable;
use dta::stata::dta::variable_type::VariableType;

use super::bytes::Bytes;
use super::collect::{CodeNames, Collector, Opened, Scan, Source};
use crate::diagnostic::Result;

struct Stata(Bytes);

pub(super) fn open(bytes: Bytes) -> Result<Opened> {
    let names = {
        let file = bytes.lock()?;
        let reader = records(&file.file).map_err(|cause| bytes.unreadable(cause))?;
        reader.schema().variables().iter().map(|variable| variable.name().to_owned()).collect()
    };
    Ok((names, Box::new(Stata(bytes))))
}

fn records(file: &File) -> std::result::Result<RecordReader<BufReader<&File>>, DtaError> {
    let reader = DtaReader::new().from_reader(BufReader::with_capacity(1 << 16, file));
    let mut notes = reader.read_header()?.read_schema()?;
    notes.skip_to_end()?;
    notes.into_record_reader()
}

impl Source for Stata {
    fn code_names(&self, column: usize) -> Result<CodeNames> {
        let failed = |cause| self.0.unreadable(cause);
        let store = self.0.lock()?;
        let reader = records(&store.file).map_err(failed)?;
        let name = reader.schema().variables()[column].value_label_name().to_owned();
        let mut table = ValueLabelTable::new();
        if !name.is_empty() {
            let mut section = reader.seek_value_labels().map_err(failed)?;
            section.read_remaining_into(&mut table).map_err(failed)?;
        }
        let entries = table.get(&name).into_iter().flat_map(|set| set.entries());
        Ok(entries.map(|entry| (entry.value(), entry.label().to_owned())).collect())
    }

    fn scan(&self, scan: &mut Scan) -> Result<()> {
        let bytes = &self.0;
        let failed = |cause| bytes.unreadable(cause);
        let file = bytes.lock()?;
        let mut reader = records(&file.file).map_err(failed)?;
        let encoding = reader.encoding();
        let types: Vec<_> = reader.schema().variables().iter().map(|v| v.variable_type()).collect();
        // Long strings are stored after the rows that refer to them.
        let mut long_strings = LongStringTable::for_reading();
        if scan.collectors.iter().any(|(at, _)| types.get(*at) == Some(&VariableType::LongString)) {
            let mut section = reader.seek_long_strings().map_err(failed)?;
            section.read_remaining_into(&mut long_strings).map_err(failed)?;
            reader = section.seek_records().map_err(failed)?;
        }
        while let Some(record) = reader.read_lazy_record().map_err(failed)? {
            scan.reserve(1, &bytes.name)?;
            scan.rows += 1;
            for (column, cells) in &mut scan.collectors {
                match record.value(*column).map_err(failed)? {
                    Value::Byte(value) => push(cells, value.present()),
                    Value::Int(value) => push(cells, value.present()),
                    Value::Long(value) => push(cells, value.present()),
                    Value::Float(value) => push(cells, value.present()),
                    Value::Double(value) => push(cells, value.present()),
                    Value::String(text) => cells.push_text(text.as_bytes()),
                    Value::LongStringRef(key) => {
                        let entry = long_strings.get(&key);
                        let text = entry.as_ref().and_then(|entry| entry.data_str(encoding));
                        cells.push_text(text.unwrap_or_default().as_bytes());
                    }
                }
            }
        }
        Ok(())
    }
}

fn push(cells: &mut Collector, value: Option<impl Into<f64> + Copy + std::fmt::Display>) {
    match value {
        Some(value) => cells.push_number(value.into(), value),
        None => cells.push_missing(),
    }
}
