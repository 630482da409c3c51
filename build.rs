//! Lists the files in `models/`, so that adding one is all it takes to build it in.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=models");
    let mut names = vec![];
    for entry in fs::read_dir("models")? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        names.extend(file.strip_suffix(".score").map(String::from));
    }
    names.sort();
    let entry = |name: &String| {
        let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/models/{name}.score")"#);
        format!("BuiltinModel {{ name: {name:?}, source: include_str!({path}) }},")
    };
    let list = format!("&[{}]", names.iter().map(entry).collect::<String>());
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("models.rs"), list)
}
