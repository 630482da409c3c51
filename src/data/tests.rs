//! Files as people save them, against the values that they hold.

use std::io::Write;

use proptest::prelude::*;

use super::Accept::{Labels, Numbers, NumbersOrText};
use super::*;

const NA: f64 = f64::NAN;

/// Opens these bytes as `data.csv`.
fn with_file<T>(bytes: impl AsRef<[u8]>, work: impl FnOnce(&Data) -> Result<T>) -> Result<T> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data.csv");
    std::fs::write(&path, bytes).unwrap();
    work(&Data::open(path)?)
}

fn table<'d>(data: &'d Data, name: &str, accept: Accept) -> Result<Table<'d>> {
    data.read(&[Request { column: data.resolve(name)?, accept }])
}

/// A column's debug form, in which NaN equals itself.
fn show(data: &Data, name: &str, accept: Accept) -> Result<String> {
    Ok(format!("{:?}", table(data, name, accept)?.columns[0]))
}

fn numbers(values: &[f64]) -> String {
    format!("{:?}", Column::from(values))
}

fn text(codes: &[u32], levels: &[&str]) -> String {
    let levels = levels.iter().map(|level| level.to_string()).collect();
    format!("{:?}", Column::Text { codes: codes.to_vec(), levels })
}

#[track_caller]
fn assert_y(bytes: impl AsRef<[u8]>, accept: Accept, expected: &str) {
    let found = with_file(&bytes, |data| show(data, "y", accept)).map_err(|e| e.render(false));
    assert_eq!(found.as_deref(), Ok(expected), "{:?}", String::from_utf8_lossy(bytes.as_ref()));
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, accept: Accept, parts: &[&str]) {
    let message = with_file(bytes, |data| show(data, "y", accept)).unwrap_err().render(false);
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} in {message}");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn layouts_give_the_clean_values() {
    for file in [
        "x,y\n1,1.5\n2,-2\n3,30.25\n",
        "x,y\r\n1,1.5\r\n2,-2\r\n3,30.25",
        "x,y\r1,1.5\r2,-2\r3,30.25\r",
        "\u{feff}y,x\n1.5,1\n−2,2\n3.025E1,3\n",
        "x;y\n1;1,5\n2;-2\n3;30,25\n",
        "x, in m;y\n1,1;1,5\n2,1;-2\n3,1;30,25\n",
        "sep=;\nx;y\n1;1,5\n2;-2\n3;30,25\n",
        "x,y\n1,\"1,5\"\n2,-2\n3,\"30,25\"\n",
        "x\ty\n\t1.5\na b\t-2\n3\t30.25\n",
        "x|y\n1|1.5\n2|-2\n3|30.25\n",
        "  x      y\n  1    1.5\n 20     -2 \n  3\t30.25\n",
        "Trial one, final\n\n  x      y\n  1    1.5\n 20     -2 \n  3  30.25\n",
        "x , \" Y \"\n1 , 1.5 \n2 , \"-2\"\n3 , +30.25\n",
        "Results of 2024\n\nx,y\n1,1.5\n\n2,-2\n,\n3,30.25\n\n\n",
        "Results; final,,\nExported:,today,\n,,\nx,y,z\n1,1.5,0\n2,-2,0\n3,30.25,0\n,,\n",
        "# made by hand, twice\n# n = 3\nx,y\n1,1.5\n2,-2\n3,30.25\n",
        ",y\n0,1.5\n1,-2\n2,30.25\n",
        "\"y\" \"x\"\n\"1\" 1.5 7\n\"2\" -2 7\n\"3\" 30.25 7\n",
        "\"y\"\n\"1\" 1.5\n\"2\" -2\n\"3\" 30.25\n",
        "x,y\n1,1.5,\n2,-2,\n3,30.25,\n",
        "x,y,\n1,1.5\n2,-2\n3,30.25\n",
        "x,y\n\"a,\n\"\"b\"\"\",1.5\n5'11\",-2\n\"Big\" Jim,30.25\n",
        "y\n1.5\n-2\n30.25\n\n",
        "y\n1,5\n-2\n30,25\n",
        "sep=,\ny\n1.5\n-2\n30.25\n",
        "My data\n\ny\n1.5\n-2\n30.25\n",
    ] {
        assert_y(file, Numbers, &numbers(&[1.5, -2.0, 30.25]));
        assert_y(gzip(file.as_bytes()), NumbersOrText, &numbers(&[1.5, -2.0, 30.25]));
    }
}

#[test]
fn encodings_give_the_same_levels() {
    let file = "x,y\n1,Zürich\n2,Besançon\n";
    let expected = text(&[1, 0], &["Besançon", "Zürich"]);
    let units = || "\u{feff}".encode_utf16().chain(file.encode_utf16());
    assert_y(units().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), Labels, &expected);
    assert_y(units().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), Labels, &expected);
    assert_y(encoding_rs::WINDOWS_1252.encode(file).0, Labels, &expected);
    let late = [b"y,x\n", &b"Bern,1\n".repeat(50_000)[..], b"Z\xfcrich,2\n"].concat();
    let found = with_file(late, |data| show(data, "y", Labels)).unwrap();
    assert!(found.ends_with(r#"1], levels: ["Bern", "Zürich"] }"#));
}

#[test]
fn missing_and_truth_values() {
    let file = "x,y\n1,\n2,NA\n3,NaN\n4,.\n5,#N/A\n6,TRUE\n7,no\n8,1\n";
    assert_y(file, NumbersOrText, &numbers(&[NA, NA, NA, NA, NA, 1.0, 0.0, 1.0]));
    assert_y("y\n1\n\n2\n\"\"\n\n\n", Numbers, &numbers(&[1.0, NA, 2.0, NA]));
    assert_refused("y\n1.5\nno\n", Numbers, &["line 3", "`no`"]);
}

#[test]
fn thousands_are_read_only_on_evidence() {
    assert_y("x;y\n1;1.234\n2;2.000,5\n", Numbers, &numbers(&[1234.0, 2000.5]));
    assert_y("x,y\n1,\"1,001\"\n2,\"1,234,567\"\n", Numbers, &numbers(&[1001.0, 1234567.0]));
    assert_y("x,y\n0.5,\"1,234\"\n2,987\n", Numbers, &numbers(&[1234.0, 987.0]));
    assert_y("x;y\n1;1\u{a0}234,5\n2;12'000\n", Numbers, &numbers(&[1234.5, 12000.0]));
    assert_y("x;y\n0,5;1,234\n2;3\n", Numbers, &numbers(&[1.234, 3.0]));
    assert_y("x,y\n1,1.234\n2,3\n", Numbers, &numbers(&[1.234, 3.0]));
    assert_y("x,y\n\"1,2\",1.234\n2,3\n", Numbers, &numbers(&[1.234, 3.0]));
    for file in [
        "x,y\n1,987\n2,\"1,234\"\n",
        "x;y\n1;987\n2;1.234\n",
        "x;y\n1;987\n2;1,234\n",
        "x\ty\n0,5\t987\n2\t1.234\n",
        "x,y\n1,\"1,5\"\n2,1.234\n",
    ] {
        assert_refused(file, Numbers, &["line 3", "ambiguous", "1.234 or 1234"]);
    }
    assert_refused("x;y\n1;1.5\n2;2,5\n", Numbers, &["line 3", "`2,5`", "`1.5` on line 2"]);
}

#[test]
fn numbers_never_become_a_factor() {
    assert_refused("y\n1.2\n0.4\n2.2\noops\n0.9\n", NumbersOrText, &["line 5", "oops"]);
    assert_refused("y\noops\n1.2\n0.4\n", NumbersOrText, &["line 2", "oops"]);
    assert_refused("y\n0.4\n<LOD\n<LOD\n<LOD\n0.7\n", NumbersOrText, &["line 3", "<LOD"]);
    for cell in ["12%", "$5", "(3.5)", "3.5 kg", "2024-01-31", "31.01.2024"] {
        assert_refused(format!("x,y\n1,{cell}\n"), NumbersOrText, &["line 2", cell]);
    }
    assert_y(
        "y\nno\nmaybe\nNA\nyes\n",
        NumbersOrText,
        &text(&[1, 0, u32::MAX, 2], &["maybe", "no", "yes"]),
    );
    assert_y("y\n18-24\n65+\n18-24\n", NumbersOrText, &text(&[0, 1, 0], &["18-24", "65+"]));
    assert_refused("y\nb\na\n", Numbers, &["line 2", "`b`"]);
}

#[test]
fn labels_stay_distinct() {
    assert_y("y\nZu\u{308}rich\nZürich\n", Labels, &text(&[0, 0], &["Zürich"]));
    assert_y("y\naa\nAa\n", Labels, &text(&[1, 0], &["Aa", "aa"]));
    assert_refused("y\naa\nAa\n", NumbersOrText, &["line 3", "`Aa`", "`aa` on line 2"]);
    let long = ["9007199254740992", "9007199254740993"];
    let file = format!("y\n{}\n10\n9\n{}\n9.0\n", long[1], long[0]);
    assert_y(file, Labels, &text(&[3, 1, 0, 2, 0], &["9", "10", long[0], long[1]]));
    assert_y("y\n1\n01\nA\n1\n", Labels, &text(&[1, 0, 2, 1], &["01", "1", "A"]));
}

#[test]
fn faults_name_their_line() {
    assert_refused("", Numbers, &["no rows"]);
    assert_refused("y\n\n", Numbers, &["no rows"]);
    assert_refused("x,y", Numbers, &["no rows"]);
    assert_refused("Title\n\nx,y\n\"a\nb\",1\n\n2,-inf\n", Numbers, &["line 7", "-inf"]);
    assert_refused("x,y\n1,2\n3\n4,5\n", Numbers, &["line 3", "1 field,"]);
    assert_refused("x,y\n1,2,5\n2,3,5\n", Numbers, &["line 2", "3 fields"]);
    assert_refused("y,x,z\n1,2,3\n1,5,2,\n4,5,6\n", Numbers, &["line 3", "4 fields"]);
    assert_refused("y,x\n1,a\n2,\"b\n3,c\n", Numbers, &["line 3", "quote"]);
    assert_refused("y,x\n1,a\n2,\"b\n3,\"c\n", Numbers, &["line 3", "quote"]);
    assert_refused("x,y\na,1\nb,2\nTotal,3\n", Numbers, &["line 4", "total"]);
    assert_y("x,y\na,1\nb,2\nTotal,7\n", Numbers, &numbers(&[1.0, 2.0, 7.0]));
    assert_refused(b"\x7fELF\0\0", Numbers, &["not delimited text"]);
    let packed = gzip("x,y\n1,2\n".repeat(1000).as_bytes());
    assert_refused(&packed[..packed.len() - 9], Numbers, &["cannot read"]);
}

#[test]
fn limits_are_enforced() {
    assert_refused("y,".repeat(100_001), Numbers, &["100000 columns"]);
    let endless = format!("y\n{}\"{}", "1\n".repeat(200), "2\n".repeat(9 << 20));
    assert_refused(endless, Numbers, &["line 202", "16 MiB"]);
}

#[test]
fn names_match_loosely_but_never_ambiguously() {
    let names = ["Body  mass (g)", "x", "X", "grade", "z", "z", "Ab", "aB"];
    let data = Data::from_columns(names.map(|name| (name, Column::from(vec![1.0])))).unwrap();
    let found = ["body_mass(g)", "x", "X", "z", "ab"].map(|name| data.find(name));
    assert_eq!(found, [Some(0), Some(1), Some(2), None, None]);
    assert!(data.resolve("z").unwrap_err().to_string().contains("ambiguous"));
    let message = data.resolve("grades").unwrap_err().render(false);
    assert!(message.contains("no column `grades`") && message.contains("mean `grade`"));
}

#[test]
fn memory_is_lent_and_checked() {
    let values = [10.0, NA, 9.0];
    let words = Column::Text { codes: vec![1, 1, 0], levels: vec!["b".into(), "a".into()] };
    let infinite = Column::from(vec![1.0, f64::INFINITY, 2.0]);
    let data =
        Data::from_columns([("y", values[..].into()), ("g", words), ("z", infinite)]).unwrap();
    let lent = table(&data, "y", Numbers).unwrap();
    assert!(matches!(&lent.columns[0], Column::Numbers(v) if v.as_ptr() == values.as_ptr()));
    assert_eq!((lent.rows, lent.locate(2).as_str()), (3, "row 3"));
    assert_eq!(show(&data, "y", Labels).unwrap(), text(&[1, u32::MAX, 0], &["9", "10"]));
    assert_eq!(show(&data, "g", NumbersOrText).unwrap(), text(&[0, 0, 1], &["a", "b"]));
    assert!(show(&data, "z", Numbers).unwrap_err().to_string().contains("row 2"));
    assert!(Data::from_columns([("a", vec![1.0].into()), ("b", vec![].into())]).is_err());
    let dangling = Column::Text { codes: vec![0], levels: vec![] };
    assert!(Data::from_columns([("a", dangling)]).is_err());
}

#[test]
fn blocks_join_in_order_on_any_number_of_threads() {
    const ROWS: usize = 60_000;
    let row = |i: usize| format!("\"note\r\n{i},\"\"\r\n\",{i}.25,g{}\r\n", i % 3);
    let file = format!("note,y,g\r\n{}", (0..ROWS).map(row).collect::<String>());
    let requests = [(1, Numbers), (2, NumbersOrText), (1, Labels)];
    let requests = requests.map(|(column, accept)| Request { column, accept });
    let check = |data: &Data| {
        let table = data.read(&requests)?;
        let values: Vec<f64> = (0..ROWS).map(|i| i as f64 + 0.25).collect();
        let codes = (0..ROWS as u32).map(|i| i % 3).collect();
        let levels = ["g0", "g1", "g2"].map(String::from).to_vec();
        assert!(table.columns[..2] == [values.into(), Column::Text { codes, levels }]);
        let in_order = |codes: &[u32]| codes.iter().copied().eq(0..ROWS as u32);
        assert!(matches!(&table.columns[2], Column::Text { codes, .. } if in_order(codes)));
        assert!(table.locate(50_000).starts_with("line 150002 of "));
        Ok(())
    };
    let broken = file.replace(",30000.25,", ",").replace(",45000.25,", ",");
    for threads in [1, 4] {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            with_file(&file, check).unwrap();
            assert_refused(&broken, Numbers, &["line 90002 "]);
        });
    }
}

#[test]
fn binary_formats_hold_the_same_table() {
    for file in ["parquet", "dta", "old.dta", "xlsx", "xls"] {
        let path = format!("{}/tests/fixtures/table.{file}", env!("CARGO_MANIFEST_DIR"));
        let bytes = std::fs::read(path).unwrap();
        let check = |data: &Data| {
            assert_eq!(show(data, "y", Numbers)?, numbers(&[1.234, NA, -30.25]), "{file}");
            assert_eq!(show(data, "treated", Numbers)?, numbers(&[1.0, 0.0, 1.0]));
            assert_eq!(show(data, "site", Labels)?, text(&[1, 0, 1], &["9", "10"]));
            let towns = text(&[1, 0, u32::MAX], &["Bern", "Zürich"]);
            assert_eq!(show(data, "town", NumbersOrText)?, towns, "{file}");
            let place = table(data, "y", Numbers)?.locate(2);
            let expected = if file.starts_with("xls") { "row 7 of sheet `Trial`" } else { "row 3" };
            assert!(place.starts_with(expected), "{place}");
            Ok(())
        };
        with_file(&bytes, check).unwrap();
        with_file(gzip(&bytes), check).unwrap();
        assert_refused(&bytes[..bytes.len() / 3], Numbers, &["cannot read"]);
    }
}

#[test]
fn parquet_types_keep_their_values() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/table.parquet");
    let data = Data::open(path).unwrap();
    assert_eq!(show(&data, "price", Numbers).unwrap(), numbers(&[1.25, -0.07, NA]));
    assert_eq!(show(&data, "count", Numbers).unwrap(), numbers(&[4e9, 0.0, 1.0]));
    let ids = ["9007199254740992", "9007199254740993"];
    assert_eq!(show(&data, "id", Labels).unwrap(), text(&[1, 0, 1], &ids));
    assert!(show(&data, "tags", Numbers).unwrap_err().to_string().contains("lists"));
    assert!(show(&data, "day", NumbersOrText).unwrap_err().to_string().contains("dates"));
}

#[test]
fn the_manual_example_reads_as_it_says() {
    let example = include_str!("../../docs/data.md").split("```").nth(1).unwrap();
    let mass = with_file(example.trim_start_matches("text"), |d| show(d, "body mass (g)", Numbers));
    assert_eq!(mass.unwrap(), numbers(&[3750.5, NA, 4200.0]));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn written_numbers_come_back(
        rows in prop::collection::vec((prop::num::f64::NORMAL, "[a-c ,;\"\n\t]{0,6}"), 1..20),
        delimiter in "[,;\t| ]",
        end in "\n|\r\n|\r",
    ) {
        let mut file = format!("note{delimiter}y{end}");
        for (value, note) in &rows {
            file += &format!("\"{}\"{delimiter}{value:e}{end}", note.replace('"', "\"\""));
        }
        assert_y(file, Numbers, &numbers(&rows.iter().map(|row| row.0).collect::<Vec<_>>()));
    }

    #[test]
    fn any_text_gives_whole_columns_or_an_error(file in "[ya01,;.\" \t\r\n#é-]{0,40}") {
        let _ = with_file(file, |data| {
            for column in 0..data.names().len() {
                let table = data.read(&[Request { column, accept: NumbersOrText }])?;
                let length = match &table.columns[0] {
                    Column::Numbers(values) => values.len(),
                    Column::Text { codes, .. } => codes.len(),
                };
                assert_eq!(length, table.rows);
            }
            Ok(())
        });
    }
}
