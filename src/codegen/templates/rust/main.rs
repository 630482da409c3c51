@@ main
const USAGE: &str = "arguments: DATA.csv [--start | --given | --at NAME=VALUE,...]";

/// The cells of each line that is not blank. Quotes protect commas and line breaks.
fn each_record(text: &str, mut visit: impl FnMut(&[&str]) -> Result<(), Error>) -> Result<(), Error> {
    let (mut cells, mut from, mut is_quoted) = (vec![], 0, false);
    for (at, byte) in text.bytes().chain([b'\n']).enumerate() {
        is_quoted ^= byte == b'"';
        if !is_quoted && matches!(byte, b',' | b'\n' | b'\r') {
            cells.push(text[from..at].trim().trim_matches('"'));
            from = at + 1;
            if byte != b',' {
                if cells != [""] {
                    visit(&cells)?;
                }
                cells.clear();
            }
        }
    }
    if is_quoted { Err(Error::Input("a quote is never closed".into())) } else { Ok(()) }
}

/// The columns that the model uses.
fn read_csv(path: &str) -> Result<Vec<(String, Vec<f64>)>, Error> {
    let bytes = std::fs::read(path).map_err(|cause| Error::Input(format!("cannot read {path}: {cause}")))?;
    let text = String::from_utf8_lossy(&bytes);
    let (mut columns, mut positions, mut width) = (vec![], vec![], 0);
    each_record(text.trim_start_matches('\u{feff}'), |cells| {
        if width == 0 {
            (positions, width) = (locate(cells)?.concat(), cells.len());
            positions.sort_unstable();
            positions.dedup();
            columns = positions.iter().map(|&j| (cells[j].to_owned(), vec![])).collect();
            return Ok(());
        }
        for ((name, values), &j) in columns.iter_mut().zip(&positions) {
            let row = values.len() + 1;
            values.push(match cells.get(j).copied().filter(|_| cells.len() == width) {
                None => return Err(Error::Input(format!("row {row} does not have {width} cells"))),
                Some("" | "NA" | "." | "#N/A") => f64::NAN,
                Some("TRUE" | "True" | "true") => 1.0,
                Some("FALSE" | "False" | "false") => 0.0,
                Some(cell) => cell.parse().map_err(|_| Error::Input(format!("`{name}` is not a number in row {row}")))?,
            });
        }
        Ok(())
    })?;
    Ok(columns)
}

fn pairs<'a>(arguments: &'a [String], option: &str) -> Result<Vec<(&'a str, f64)>, Error> {
    let lists = arguments.chunks(2).filter(|pair| pair[0] == option);
    let pair = |item: &'a str| {
        let (name, value) = item.split_once('=')?;
        Some((name.trim(), value.trim().parse().ok()?))
    };
    let pairs: Option<_> = lists.flat_map(|list| list[1].split(',')).map(pair).collect();
    pairs.ok_or(Error::Input(USAGE.into()))
}

fn run(arguments: &[String]) -> Result<String, Error> {
    let is_option = |pair: &[String]| pair.len() == 2 && ["--start", "--given", "--at"].contains(&&*pair[0]);
    let arguments = arguments.split_first().filter(|split| split.1.chunks(2).all(is_option));
    let (path, rest) = arguments.ok_or(Error::Input(USAGE.into()))?;
    let (start, given, at) = (&pairs(rest, "--start")?, &pairs(rest, "--given")?, pairs(rest, "--at")?);
    let table = read_csv(path)?;
    let columns: Vec<(&str, &[f64])> = table.iter().map(|(name, values)| (&name[..], &values[..])).collect();
    if !at.is_empty() {
        let (mean, derivative) = evaluate(&columns, &at)?;
        return Ok(format!("{{\"mean\": {mean:?}, \"derivative\": {derivative:?}}}"));
    }
    let clock = std::time::Instant::now();
    let Fit { n, dropped, parameters, covariance } = fit(&columns, &Options { start, given })?;
    let seconds = clock.elapsed().as_secs_f64();
    let line = |Estimate { name, role, estimate, std_error }: &Estimate| {
        let ci = [-1.0, 1.0].map(|side| estimate + side * 1.959963984540054 * std_error);
        let p_value = 2.0 * normal_cdf(-estimate.abs() / (std_error + 1e-300));
        format!(
            "\n  {{\"name\": \"{name}\", \"role\": \"{role}\", \"estimate\": {estimate:?}, \
             \"std_error\": {std_error:?}, \"ci\": {ci:?}, \"p_value\": {p_value:?}}}"
        )
    };
    let parameters = parameters.iter().map(line).collect::<Vec<_>>().join(",");
    Ok(format!(
        "{{\"n\": {n}, \"dropped\": {dropped}, \"parameters\": [{parameters}\n], \
         \"covariance\": {covariance:?}, \"timing\": {{\"compute_s\": {seconds:?}}}}}"
    ))
}

/// Ends with status 2 if the input is wrong, and 3 if there is no solution.
pub fn main() -> std::process::ExitCode {
    use std::io::Write;
    let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    match run(&arguments.collect::<Vec<_>>()) {
        Ok(json) => u8::from(writeln!(std::io::stdout(), "{json}").is_err()).into(),
        Err(error) => {
            eprintln!("error: {error}");
            if matches!(error, Error::Input(_)) { 2 } else { 3 }.into()
        }
    }
}
