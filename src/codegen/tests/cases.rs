//! What every language's solvers are run on, and what they must print.

use serde_json::{Value, json};

use super::sample;
use crate::expr::{Real, Unary};
use crate::{CodegenOptions, Data, ErrorKind, FitOptions, Model, builtin_models};

#[derive(Clone)]
pub struct Case {
    pub title: String,
    pub model: Model,
    pub options: CodegenOptions,
    pub csv: String,
    pub arguments: Vec<String>,
    /// Whether the program is handed the standard logistic density.
    pub has_density: bool,
    /// Part of the JSON, or the status and a part of the message.
    pub expected: Result<Value, (i32, &'static str)>,
    /// Relative to each number.
    pub tolerance: f64,
}

impl Case {
    pub fn new(title: &str, model: &Model, csv: &str) -> Self {
        let (title, model, csv) = (title.into(), model.clone(), csv.into());
        let options = CodegenOptions { main: true, ..CodegenOptions::default() };
        Self {
            title,
            model,
            options,
            csv,
            arguments: vec![],
            has_density: false,
            expected: Ok(json!({})),
            tolerance: 1e-8,
        }
    }

    /// Expects what `fit` does.
    pub fn like_fit(mut self, equation: Option<&str>, given: &str) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &self.csv).unwrap();
        self.options.equation = equation.map(String::from);
        self.title += &format!(" {} {given}", equation.unwrap_or_default());
        self.arguments =
            if given.is_empty() { vec![] } else { vec!["--given".into(), given.into()] };
        let (set, equation) = (self.options.set.clone(), self.options.equation.clone());
        let (given, ties) = (given.into(), self.options.ties);
        let options = FitOptions { set, equation, given, ties, ..FitOptions::default() };
        self.expected = match self.model.fit(&Data::open(&file).unwrap(), &options) {
            Ok(fit) => {
                Ok(json!({"n": fit.n, "dropped": fit.dropped, "parameters": fit.parameters}))
            }
            Err(error) => Err((if error.kind() == ErrorKind::Input { 2 } else { 3 }, "")),
        };
        self
    }

    /// The joint fit, which must succeed, and each equation, with and without a given nuisance.
    fn variants(self) -> Vec<Self> {
        let joint = self.clone().like_fit(None, "");
        let fit = joint.expected.as_ref().unwrap_or_else(|_| panic!("{} has no fit", self.title));
        let all = fit["parameters"].as_array().unwrap();
        let given = all.iter().rfind(|p| p["role"] == "nuisance").map(|p| {
            let value = p["estimate"].as_f64().unwrap() + p["std_error"].as_f64().unwrap() / 2.0;
            format!("{}={value}", p["name"].as_str().unwrap())
        });
        let mut cases = vec![joint.clone()];
        cases.extend(given.iter().map(|given| self.clone().like_fit(None, given)));
        for equation in &self.model.equations {
            let both = [""].into_iter().chain(given.as_deref());
            cases.extend(both.map(|given| self.clone().like_fit(Some(&equation.name), given)));
        }
        cases
    }
}

pub fn all() -> Vec<Case> {
    [library(), unusual(), rows(), failures(), special_functions()].concat()
}

fn library() -> Vec<Case> {
    let mut cases = vec![];
    for builtin in builtin_models() {
        let model = Model::load(builtin.name).unwrap();
        match model.codegen(&CodegenOptions::default()) {
            _ if model.require_finite().is_err() => {}
            Err(error) if error.to_string().contains("jump") => {}
            outcome => {
                let set = if outcome.is_ok() { String::new() } else { sizes(&model) };
                let mut case = Case::new(builtin.name, &model, &sample::csv(&model, "", 400));
                case.options.set = set;
                cases.extend(case.variants());
            }
        }
    }
    assert!(cases.len() > 40);
    cases
}

pub fn sizes(model: &Model) -> String {
    let world = crate::law::World::new(model, None, "", None, 1).unwrap();
    let each = world.instance.sizes.iter().map(|(name, length)| format!("{name}={length}"));
    each.collect::<Vec<_>>().join(",")
}

/// Models that take the paths which the library does not.
fn unusual() -> Vec<Case> {
    let each = include_str!("unusual.score").split("\n---\n").flat_map(|text| {
        let (title, model) = (text.lines().next().unwrap(), Model::parse(text).unwrap());
        let mut case = Case::new(title, &model, &sample::csv(&model, "", 300));
        case.options.set = title.split_once("--set ").map_or("", |parts| parts.1).into();
        case.variants()
    });
    each.collect()
}

/// Files that are long, incomplete, decorated or in odd units.
fn rows() -> Vec<Case> {
    let [regression, response] =
        ["normal_regression", "response_rate"].map(|m| Model::load(m).unwrap());
    let line = |i: i32| {
        format!("{},1,{}\n", 3e6 + 1e5 * f64::from(i).sin(), 1e-4 * f64::from(i % 97).sqrt())
    };
    let long = "y,x1,x2\n".to_owned() + &(0..21_000).map(line).collect::<String>();
    let gaps = "\u{feff}\"y\",note,x1,x2\r\n1,\"a, b\",1,0\r\nNA,c,1,1\r\n2.5,d,1,\r\n3,e,1,2\r\n\
        4,f,1,5\r\n7,g,1,6\r\n2,h,1,3\r\n\r\n";
    let absent = "seen,y\n1,2\n0,\n1,3.5\n1,\n0,NA\n1,7\n0,4\n";
    let cases = [
        ("long", &regression, &long[..]),
        ("gaps", &regression, gaps),
        ("absent", &response, absent),
    ];
    let cases = cases.map(|(title, model, csv)| Case::new(title, model, csv).like_fit(None, ""));
    assert!(cases.iter().all(|case| case.expected.is_ok()));
    cases.into()
}

fn failures() -> Vec<Case> {
    let no_root = "observe y\ntarget a\nE[a^2 + exp(y)] = 0";
    let fading = "observe y\ntarget a\nE[y*exp(a)] = 0";
    let unguarded = "observe seen, y\ntarget a\nE[seen*(y - a)] = 0";
    let table = [
        ("logit", "y,x1,x2\n0,1,-2\n0,1,-1\n0,1,-0.5\n1,1,1\n1,1,3\n", 3, ""),
        ("logit", "y,x1,x2\n0,1,-2\n0,1,1\n1,1,1\n0,1,1\n1,1,3\n1,1,4\n", 3, ""),
        ("poisson_regression", "y,x1,x2\n0,1,1\n0,1,1\n2,1,0\n3,1,0\n1,1,0\n", 3, ""),
        ("least_squares", "y,x1,x2\n1,1,2\n2,2,4\n4,3,6\n3,5,10\n", 3, "singular"),
        ("random_intercept", "y1,y2\n1,-1\n-2,2.5\n3,-2\n-1,0.5\n0.2,0.1\n", 3, ""),
        (no_root, "y\n1\n2\n4\n", 3, ""),
        (fading, "y\n1\n2\n4\n", 3, ""),
        (unguarded, "seen,y\n1,1\n0,\n1,4\n1,3\n", 2, "makes `seen` constant"),
        ("logit", "y,x1\n0,1\n2,1\n1,1\n", 2, "`y` is outside its set in row 2"),
        ("poisson_regression", "y,x1\n0,1\n2,1\n1.5,1\n", 2, "`y` is outside its set in row 3"),
        ("logit", "y,x1\n0,1\n1,inf\n1,1\n", 2, "`x` is outside its set in row 2"),
        ("logit", "y,x1\n0,1\n1,one\n", 2, "`x1` is not a number in row 2"),
        ("logit", "y,z\n0,1\n", 2, "no column `x1`"),
        ("logit", "y,x1,y\n0,1,1\n", 2, "two columns `y`"),
        ("logit", "y,x1\n0,1\n1\n1,1\n", 2, ""),
        ("logit", "y,x1\n", 2, "no complete rows"),
        ("logit", "y,x1\n1,1\n", 2, "too few"),
        ("logit", "", 2, ""),
    ];
    let case = |(source, csv, status, message): (&str, &str, i32, &'static str)| {
        let model = if source.contains('\n') { Model::parse(source) } else { Model::load(source) };
        let case = Case::new(&format!("{source} on {csv:?}"), &model.unwrap(), csv);
        Case { expected: Err((status, message)), ..case }
    };
    table.map(case).into()
}

/// Each function and its derivative, far into the tails, against the engine's own.
fn special_functions() -> Vec<Case> {
    let named = Unary::NAMED.into_iter().filter(|pair| pair.1 != Unary::Sign);
    let mut functions: Vec<_> = named.map(|(name, f)| (format!("{name}(t[#])"), f)).collect();
    functions.push(("log(normal_cdf(t[#]))".into(), Unary::LogNormalCdf));
    let count = functions.len();
    let mut source = format!("observe y\ntarget t[{count}]\n");
    for (k, (call, _)) in functions.iter().enumerate() {
        source += &format!("E[{}*sign(y)] = 0\n", call.replace('#', &(k + 1).to_string()));
    }
    let model = Model::parse(&source).unwrap();
    let case = |x: f64| {
        let argument = |f: Unary| match f {
            Unary::Log | Unary::Sqrt | Unary::Log1p => x.abs(),
            Unary::Logit | Unary::NormalQuantile => (0.9 * x.min(9.0)).apply(Unary::Expit),
            Unary::NormalCdf | Unary::NormalPdf | Unary::Erf => x.clamp(-20.0, 20.0),
            _ => x,
        };
        let at: Vec<(Unary, f64)> =
            functions.iter().map(|pair| (pair.1, argument(pair.1))).collect();
        let row = |(k, &(f, x)): (usize, &(Unary, f64))| -> Vec<f64> {
            (0..count).map(|j| if j == k { f.slope(&x, &f.value(x)) } else { 0.0 }).collect()
        };
        let mean: Vec<f64> = at.iter().map(|&(f, x)| f.value(x)).collect();
        let derivative: Vec<_> = at.iter().enumerate().map(row).collect();
        let values = at.iter().enumerate().map(|(k, pair)| format!("t[{}]={:e}", k + 1, pair.1));
        Case {
            arguments: vec!["--at".into(), values.collect::<Vec<_>>().join(",")],
            expected: Ok(json!({"mean": mean, "derivative": derivative})),
            tolerance: 2e-13,
            ..Case::new(&format!("functions at {x}"), &model, "y\n1\n")
        }
    };
    let mut cases =
        Vec::from([-200.3, -19.7, -6.2, -2.51, -2.49, 1e-9, 0.4, 2.49, 2.6, 9.9, 30.0].map(case));
    // The hazard of the normal law at 40, by its asymptotic series.
    let hazard =
        40.0 + 1.0 / 40.0 - 2.0 / 40f64.powi(3) + 10.0 / 40f64.powi(5) - 74.0 / 40f64.powi(7);
    cases.push(Case {
        arguments: vec!["--at".into(), "b[1]=-40".into()],
        expected: Ok(json!({"mean": [-hazard], "derivative": [[hazard * (hazard - 40.0)]]})),
        ..Case::new("a probit row with index -40", &Model::load("probit").unwrap(), "y,x1\n1,1\n")
    });
    cases
}
