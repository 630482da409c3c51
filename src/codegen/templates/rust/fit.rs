@@ solver
/// Why there are no estimates.
#[derive(Debug)]
pub enum Error {
    /// The data or the options are wrong.
    Input(String),
    /// The equations have no solution that can be trusted.
    Refusal(&'static str),
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Input(cause) => cause,
            Self::Refusal(cause) => cause,
        })
    }
}

impl std::error::Error for Error {}

/// Values of parameters by name, such as `("b[2]", 0.5)`.
#[derive(Default)]
pub struct Options<'a> {
    /// Where to start, in place of the model's values.
    pub start: &'a [(&'a str, f64)],
    /// Estimates of nuisances, to plug in.
    pub given: &'a [(&'a str, f64)],
}

#[derive(Debug)]
pub struct Estimate {
    pub name: String,
    pub role: &'static str,
    pub estimate: f64,
    /// From the sandwich, with no small-sample factor.
    pub std_error: f64,
}

#[derive(Debug)]
pub struct Fit {
    /// The rows used.
    pub n: usize,
    /// The rows that miss a value.
    pub dropped: usize,
    /// Targets, estimated nuisances and reports.
    pub parameters: Vec<Estimate>,
    pub covariance: Vec<Vec<f64>>,
}

/// Estimates the parameters from columns of one length, in which NaN is a missing value.
pub fn fit(columns: &[(&str, &[f64])], options: &Options) -> Result<Fit, Error> {
    let (data, dropped) = complete_rows(gather(columns)?)?;
    let mut all = entries(&data);
    set(&mut all, options.start)?;
    let given = set(&mut all, options.given)?;
    if given.iter().any(|&j| all[j].target) {
        return Err(Error::Input("only a nuisance can be given".into()));
    } else if data.rows + given.len() <= all.len() {
        return Err(Error::Input("there are too few complete rows".into()));
    }
    let (free, Solution { theta, linear, .. }) = solve(&data, &all, &given).map_err(Error::Refusal)?;

    let label = |&j: &usize| (all[j].name.clone(), if all[j].target { "target" } else { "nuisance" });
    let mut labels: Vec<_> = free.iter().map(label).collect();
    let (mut estimates, mut slopes) = (theta, identity(free.len()));
    if let Some(system) = MODEL.reports {
        let row = data.select(&[0]);
        let problem = Problem { system, data: &row, all: &all, free: &free, is_chosen: false, deviations: None };
        let at = problem.sums(&estimates).ok_or(Error::Refusal("a report is not finite at the estimate"))?;
        let each = MODEL.reported.iter().flat_map(|r| names(r.name, r.vector, r.size.length));
        labels.extend(each.map(|name| (name, "report")));
        estimates.extend(at.equations);
        slopes.extend(at.derivative);
    }
    let covariance = sandwich(&slopes, &linear.covariance);
    let estimate = |(j, (name, role)): (usize, _)| {
        Estimate { name, role, estimate: estimates[j], std_error: covariance[j][j].abs().sqrt() }
    };
    let parameters = labels.into_iter().enumerate().map(estimate).collect();
    Ok(Fit { n: data.rows, dropped, parameters, covariance })
}

/// The mean of the equations at a value of every parameter, and its derivative in each.
pub fn evaluate(columns: &[(&str, &[f64])], at: &[(&str, f64)]) -> Result<(Vec<f64>, Vec<Vec<f64>>), Error> {
    let (data, _) = complete_rows(gather(columns)?)?;
    let mut all = entries(&data);
    let (stated, free) = (set(&mut all, at)?, range(0, all.len()));
    if let Some(&j) = free.iter().find(|j| !stated.contains(j)) {
        return Err(Error::Input(format!("`{}` needs a value", all[j].name)));
    }
    let system = MODEL.equation.unwrap_or(&JOINT);
    let problem = Problem { system, data: &data, all: &all, free: &free, is_chosen: false, deviations: None };
    let sums = problem.sums(&all.iter().map(Entry::first).collect::<Vec<_>>());
    let sums = sums.ok_or(Error::Refusal("the model is not finite at these values"))?;
    let mean = |sums: &Vec<f64>| sums.iter().map(|sum| sum / data.rows as f64).collect();
    Ok((mean(&sums.equations), sums.derivative.iter().map(mean).collect()))
}

fn names(name: &str, vector: bool, length: usize) -> Vec<String> {
    (1..=length).map(|j| if vector { format!("{name}[{j}]") } else { name.into() }).collect()
}

fn entries(data: &Data) -> Vec<Entry> {
    let mut entries = vec![];
    for p in MODEL.parameters {
        for (j, name) in names(p.name, p.vector, data.length(&p.size)).into_iter().enumerate() {
            let start = p.start[j.min(p.start.len() - 1)];
            entries.push(Entry { name, target: p.target, asked: p.asked, low: p.low, high: p.high, start });
        }
    }
    entries
}

/// Makes the values the starts of their parameters, and gives their positions.
fn set(all: &mut [Entry], values: &[(&str, f64)]) -> Result<Vec<usize>, Error> {
    let place = |&(name, value): &(&str, f64)| match all.iter().position(|entry| entry.name == name) {
        Some(j) if all[j].contains(value) => {
            all[j].start = value;
            Ok(j)
        }
        Some(_) => Err(Error::Input(format!("the value of `{name}` is outside its set"))),
        None => Err(Error::Input(format!("there is no parameter `{name}`"))),
    };
    values.iter().map(place).collect()
}

fn column_name(variable: &Observed, entry: usize) -> String {
    if variable.vector { format!("{}{}", variable.name, entry + 1) } else { variable.name.into() }
}

/// The positions in `header` of the columns of each observed variable.
fn locate(header: &[&str]) -> Result<Vec<Vec<usize>>, Error> {
    let mut groups: Vec<Vec<usize>> = vec![];
    for variable in MODEL.observed {
        let mut group = vec![];
        let leader = variable.size.like.and_then(|leader| groups.get(leader));
        let least = leader.map_or(variable.size.length, Vec::len);
        while variable.vector || group.is_empty() {
            let name = column_name(variable, group.len());
            match (0..header.len()).filter(|&j| header[j] == name).collect::<Vec<_>>()[..] {
                [] if group.len() >= least => break,
                [] => return Err(Error::Input(format!("there is no column `{name}`"))),
                [_] if group.len() == least && (leader.is_some() || variable.size.like.is_none()) => {
                    return Err(Error::Input(format!("the column `{name}` makes its vector too long")));
                }
                [position] => group.push(position),
                _ => return Err(Error::Input(format!("there are two columns `{name}`"))),
            }
        }
        groups.push(group);
    }
    Ok(groups)
}

fn gather<'a>(columns: &[(&str, &'a [f64])]) -> Result<Data<'a>, Error> {
    let header: Vec<&str> = columns.iter().map(|column| column.0).collect();
    let borrow = |group: Vec<usize>| group.iter().map(|&j| Cow::from(columns[j].1)).collect();
    let groups: Vec<Vec<Cow<[f64]>>> = locate(&header)?.into_iter().map(borrow).collect();
    let rows = groups.iter().flatten().map(|column| column.len()).max().unwrap_or(0);
    if groups.iter().flatten().any(|column| column.len() != rows) {
        return Err(Error::Input("the columns differ in length".into()));
    }
    Ok(Data { groups, rows })
}

/// Checks each value, and drops and counts the rows that miss one.
fn complete_rows(mut data: Data) -> Result<(Data, usize), Error> {
    // The rows where each variable does not exist, and those where it is outside its set.
    let mut marked = vec![(vec![], vec![]); data.groups.len()];
    if let Some(system) = MODEL.screen {
        data.each_block(system, &[], |from, to, out| {
            for ((absent, outside), status) in marked.iter_mut().zip(&out[1..]) {
                if dot(&status[..to - from], &status[..to - from]) != 0.0 {
                    absent.extend((from..to).filter(|row| status[row - from] < 0.0));
                    outside.extend((from..to).filter(|row| status[row - from] > 0.0));
                }
            }
        });
    }
    let mut missing = std::collections::BTreeSet::new();
    for ((variable, group), (absent, outside)) in MODEL.observed.iter().zip(&mut data.groups).zip(&mut marked) {
        for column in group {
            absent.iter().for_each(|&row| column.to_mut()[row] = variable.filler);
            if !dot(column, column).is_finite() {
                missing.extend((0..data.rows).filter(|&row| column[row].is_nan()));
                outside.extend((0..data.rows).filter(|&row| column[row].is_infinite()));
            }
        }
    }
    for (variable, (_, outside)) in MODEL.observed.iter().zip(&marked) {
        if let Some(row) = outside.iter().find(|row| !missing.contains(*row)) {
            return Err(Error::Input(format!("`{}` is outside its set in row {}", variable.name, row + 1)));
        }
    }
    if missing.len() == data.rows {
        return Err(Error::Input("there are no complete rows".into()));
    } else if missing.is_empty() {
        return Ok((data, 0));
    }
    let kept = data.select(&(0..data.rows).filter(|row| !missing.contains(row)).collect::<Vec<_>>());
    for ((variable, before), after) in MODEL.observed.iter().zip(&data.groups).zip(&kept.groups) {
        let is_indicator = !variable.vector && before[0].iter().all(|&x| x == 0.0 || x == 1.0 || x.is_nan());
        if is_indicator && before[0].contains(&(1.0 - after[0][0])) && !after[0].contains(&(1.0 - after[0][0])) {
            let name = variable.name;
            return Err(Error::Input(format!("dropping incomplete rows makes `{name}` constant: use `when` in the model")));
        }
    }
    Ok((kept, missing.len()))
}

