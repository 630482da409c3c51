//! What differs between the languages: one table for each, and its template.
//!
//! In a pattern, `$0`, `$1`, ... stand for the pieces that are put in.

use crate::expr::{Binary, Form, Spelling, Unary};

/// A language that solvers are generated in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    /// Rust, with the standard library alone
    #[default]
    Rust,
    /// C99, with the standard library alone
    C,
    /// Python, with NumPy and SciPy
    Python,
    /// Base R
    R,
}

pub struct Syntax {
    pub comment: &'static str,
    pub indent: &'static str,
    pub spelling: Spelling,
    /// The library's own functions. The template defines the rest under the model language's names.
    pub library: fn(Unary) -> Option<&'static str>,
    /// `if(test, a, b)`.
    pub pick: &'static str,
    /// Infinity, NaN and pi.
    pub numbers: [&'static str; 3],
    pub truth: [&'static str; 2],
    pub first_index: usize,
    /// Whether a name must be in lower case to pass without a warning.
    pub lower_case: bool,
    /// Besides the names of the functions above.
    pub reserved: &'static str,
    /// A function of the parameters alone, and a function of a block of rows.
    pub frames: [Frame; 2],
    pub assign: &'static str,
    pub known: &'static str,
    pub element: &'static str,
    pub unused: Option<&'static str>,
    /// Name, rule, integrand, captured values, ends, number of results.
    pub rule: &'static str,
    pub tables: Tables,
    pub template: Template,
}

pub struct Frame {
    pub open: &'static str,
    /// The loop over the rows, unless the language works on whole vectors.
    pub each: Option<[&'static str; 2]>,
    pub column: &'static str,
    pub output: &'static str,
    pub close: &'static str,
}

pub struct Tables {
    /// Name, type and value.
    pub constant: &'static str,
    /// Fields and type.
    pub record: &'static str,
    pub field: &'static str,
    /// Items, their number and their type.
    pub list: &'static str,
    pub empty: &'static str,
    pub some: &'static str,
    pub no_index: &'static str,
    pub reference: &'static str,
    pub nothing: &'static str,
    /// A character of a string that is not ASCII, by its code in eight hexadecimal digits.
    pub character: Option<&'static str>,
}

/// Sections that start with a line `@@ name`. Those named `head`, `solver` and `main` have fixed
/// places, and any other is a function, which is included where it is called. Further words on that
/// line are conditions: the section is kept only if the plan has each such part, or lacks each `!part`.
pub type Template = &'static [&'static str];

macro_rules! template {
    ($folder:literal, $extension:literal) => {
        &[
            include_str!(concat!("templates/", $folder, "/head.", $extension, ".in")),
            include_str!(concat!("templates/", $folder, "/functions.", $extension, ".in")),
            include_str!(concat!("templates/", $folder, "/sums.", $extension, ".in")),
            include_str!(concat!("templates/", $folder, "/solver.", $extension, ".in")),
            include_str!(concat!("templates/", $folder, "/learned.", $extension, ".in")),
            include_str!(concat!("templates/", $folder, "/hazard.", $extension, ".in")),
            include_str!(concat!("templates/", $folder, "/fit.", $extension, ".in")),
            include_str!(concat!("templates/", $folder, "/main.", $extension, ".in")),
        ]
    };
}

impl Language {
    pub(super) fn syntax(self) -> &'static Syntax {
        match self {
            Self::Rust => &RUST,
            Self::C => &C,
            Self::Python => &PYTHON,
            Self::R => &R,
        }
    }
}

/// `pattern` with each `$n` replaced. What is put in is not searched again.
pub fn fill(pattern: &str, pieces: &[&str]) -> String {
    let mut parts = pattern.split('$');
    let head = parts.next().unwrap_or_default().to_owned();
    parts
        .fold(head, |text, part| text + pieces[usize::from(part.as_bytes()[0] - b'0')] + &part[1..])
}

const fn spelling(binary: fn(Binary) -> Form) -> Spelling {
    Spelling { binary, brackets: ["(", ")"], regroups: false }
}

/// The operators, given the power, the minimum and the maximum.
fn operator(op: Binary, [power, min, max]: [Form; 3]) -> Form {
    Form::Infix(match op {
        Binary::Pow => return power,
        Binary::Min => return min,
        Binary::Max => return max,
        Binary::Add => " + ",
        Binary::Sub => " - ",
        Binary::Mul => " * ",
        Binary::Div => " / ",
        Binary::Less => " < ",
        Binary::LessOrEqual => " <= ",
        Binary::Equal => " == ",
        Binary::NotEqual => " != ",
    })
}

const RUST: Syntax = Syntax {
    comment: "//",
    indent: "    ",
    spelling: spelling(|op| operator(op, ["f64::powf", "minimum", "maximum"].map(Form::Call))),
    library: |function| {
        Some(match function {
            Unary::Exp => "f64::exp",
            Unary::Log => "f64::ln",
            Unary::Log1p => "f64::ln_1p",
            Unary::Expm1 => "f64::exp_m1",
            Unary::Sqrt => "f64::sqrt",
            Unary::Abs => "f64::abs",
            Unary::Sin => "f64::sin",
            Unary::Cos => "f64::cos",
            Unary::Tan => "f64::tan",
            Unary::Atan => "f64::atan",
            Unary::Sinh => "f64::sinh",
            Unary::Cosh => "f64::cosh",
            Unary::Tanh => "f64::tanh",
            _ => return None,
        })
    },
    pick: "pick",
    numbers: ["f64::INFINITY", "f64::NAN", "std::f64::consts::PI"],
    truth: ["false", "true"],
    first_index: 0,
    lower_case: true,
    reserved: "abstract as async await become box break const continue crate do dyn else enum \
        extern false final fn for gen if impl in let loop macro match mod move mut override priv \
        pub ref return self static struct super trait true try type typeof unsafe unsized use \
        virtual where while yield",
    frames: [
        Frame {
            open: "fn $0(fixed: &[f64], out: &mut [f64]) {",
            each: None,
            column: "",
            output: "out[$0] = $1;",
            close: "}",
        },
        Frame {
            open: "fn $0(fixed: &[f64], columns: &[Lane], out: &mut [Lane], rows: usize) {",
            each: Some(["for row in 0..rows.min(BLOCK) {", "}"]),
            column: "columns[$0][row]",
            output: "out[$0][row] = $1;",
            close: "}",
        },
    ],
    assign: "let $0 = $1;",
    known: "$0",
    element: "$0[$1]",
    unused: Some("let _ = $0;"),
    rule: "let $0: [f64; $5] = $1($2, &[$3], $4);",
    tables: Tables {
        constant: "const $0: $1 = $2;",
        record: "$1 { $0 }",
        field: "$0: $1",
        list: "&[$0]",
        empty: "&[]",
        some: "Some($0)",
        no_index: "None",
        reference: "Some(&$0)",
        nothing: "None",
        character: None,
    },
    template: template!("rust", "rs"),
};

const C: Syntax = Syntax {
    comment: "//",
    spelling: spelling(|op| operator(op, ["pow", "minimum", "maximum"].map(Form::Call))),
    library: |function| (function == Unary::Abs).then_some("fabs"),
    numbers: ["HUGE_VAL", "NAN", "PI"],
    lower_case: false,
    reserved: "alignas alignof asm auto bool break case char const constexpr continue default do \
        double else enum errno extern false float for goto i386 if inline int linux long \
        math_errhandling mips nullptr register restrict return short signed size_t sizeof sparc \
        static static_assert stderr stdin stdout struct sun switch thread_local true typedef \
        typeof typeof_unqual union unix unsigned void volatile while",
    frames: [
        Frame {
            open: "static void $0(const double *fixed, double *out) {",
            each: None,
            column: "",
            output: "out[$0] = $1;",
            close: "}",
        },
        Frame {
            open: "static void $0(const double *fixed, Lane *restrict columns, Lane *restrict out, size_t rows) {",
            each: Some(["for (size_t row = 0; row < rows; row++) {", "}"]),
            column: "columns[$0][row]",
            output: "out[$0][row] = $1;",
            close: "}",
        },
    ],
    assign: "const double $0 = $1;",
    unused: Some("(void)$0;"),
    rule: "double $0[$5];\n$1($2, (const double[]){$3}, $4, $5, $0);",
    tables: Tables {
        constant: "static const $1 $0 = $2;",
        record: "{ $0 }",
        field: ".$0 = $1",
        list: "{ $1, (const $2[]){$0} }",
        empty: "{ 0, NULL }",
        some: "$0",
        no_index: "NONE",
        reference: "&$0",
        nothing: "NULL",
        character: None,
    },
    template: template!("c", "c"),
    ..RUST
};

const PYTHON: Syntax = Syntax {
    comment: "#",
    indent: "    ",
    spelling: spelling(|op| operator(op, ["np.power", "np.minimum", "np.maximum"].map(Form::Call))),
    library: |function| {
        Some(match function {
            Unary::Exp => "np.exp",
            Unary::Log => "np.log",
            Unary::Log1p => "np.log1p",
            Unary::Expm1 => "np.expm1",
            Unary::Sqrt => "np.sqrt",
            Unary::Abs => "np.abs",
            Unary::Sign => "np.sign",
            Unary::Sin => "np.sin",
            Unary::Cos => "np.cos",
            Unary::Tan => "np.tan",
            Unary::Atan => "np.arctan",
            Unary::Sinh => "np.sinh",
            Unary::Cosh => "np.cosh",
            Unary::Tanh => "np.tanh",
            Unary::Expit => "special.expit",
            Unary::Logit => "special.logit",
            Unary::Lgamma => "special.gammaln",
            Unary::Polygamma(0) => "special.digamma",
            Unary::Polygamma(_) => "special.polygamma",
            Unary::Erf => "special.erf",
            Unary::NormalCdf => "special.ndtr",
            Unary::NormalQuantile => "special.ndtri",
            Unary::LogNormalCdf => "special.log_ndtr",
            _ => return None,
        })
    },
    pick: "np.where",
    numbers: ["np.inf", "np.nan", "np.pi"],
    truth: ["False", "True"],
    first_index: 0,
    lower_case: false,
    reserved: "False None True and as assert async await break class continue def del elif else \
        except finally for from global if import in is lambda nonlocal not np or pass raise return \
        special try while with yield",
    frames: [
        Frame {
            open: "def $0(fixed, out):",
            each: None,
            column: "",
            output: "out[$0] = $1",
            close: "",
        },
        Frame {
            open: "def $0(fixed, columns, out):",
            each: None,
            column: "columns[$0]",
            output: "out[$0] = $1",
            close: "",
        },
    ],
    assign: "$0 = $1",
    known: "np.float64($0)",
    element: "$0[$1]",
    unused: None,
    rule: "$0 = $1($2, [$3], $4, $5)",
    tables: Tables {
        constant: "$0 = $2",
        record: "$1($0)",
        field: "$0=$1",
        list: "[$0]",
        empty: "[]",
        some: "$0",
        no_index: "None",
        reference: "$0",
        nothing: "None",
        character: None,
    },
    template: template!("python", "py"),
};

const R: Syntax = Syntax {
    comment: "#",
    indent: "  ",
    spelling: spelling(|op| {
        operator(op, [Form::Infix("^"), Form::Call("pmin"), Form::Call("pmax")])
    }),
    library: |function| match function {
        Unary::Expit => Some("plogis"),
        Unary::NormalPdf => Some("dnorm"),
        Unary::NormalCdf => Some("pnorm"),
        Unary::NormalQuantile => Some("qnorm"),
        _ => None,
    },
    pick: "pick",
    numbers: ["Inf", "NaN", "pi"],
    truth: ["FALSE", "TRUE"],
    first_index: 1,
    lower_case: false,
    reserved: "FALSE Inf NA NA_character_ NA_complex_ NA_integer_ NA_real_ NULL NaN TRUE break \
        else for function if in next pi repeat while",
    frames: [
        Frame {
            open: "$0 <- function(fixed) {\n  out <- list()",
            each: None,
            column: "",
            output: "out[[$0]] <- $1",
            close: "  out\n}",
        },
        Frame {
            open: "$0 <- function(fixed, columns) {\n  out <- list()",
            each: None,
            column: "columns[[$0]]",
            output: "out[[$0]] <- $1",
            close: "  out\n}",
        },
    ],
    assign: "$0 <- $1",
    known: "$0",
    element: "$0[[$1]]",
    unused: None,
    rule: "$0 <- $1($2, list($3), $4, $5)",
    tables: Tables {
        constant: "$0 <- $2",
        record: "list($0)",
        field: "$0 = $1",
        list: "list($0)",
        empty: "list()",
        some: "$0",
        no_index: "NA",
        reference: "$0",
        nothing: "NULL",
        character: Some("\\U{$0}"),
    },
    template: template!("r", "R"),
};

impl Syntax {
    pub fn function(&self, function: Unary) -> &'static str {
        let named = || Unary::NAMED.iter().find(|pair| pair.1 == function).map(|pair| pair.0);
        (self.library)(function).unwrap_or_else(|| match function {
            Unary::Polygamma(1..) => "polygamma",
            Unary::LogNormalCdf => "log_normal_cdf",
            Unary::Mills => "mills",
            _ => named().unwrap_or_default(),
        })
    }

    /// The shortest text that reads back as the floating-point number `value`.
    pub fn number(&self, value: f64) -> String {
        let sign = if value < 0.0 { "-" } else { "" };
        match value.abs() {
            f64::INFINITY => format!("{sign}{}", self.numbers[0]),
            std::f64::consts::PI => format!("{sign}{}", self.numbers[2]),
            _ if value.is_nan() => self.numbers[1].into(),
            _ => format!("{value:?}"),
        }
    }
}
