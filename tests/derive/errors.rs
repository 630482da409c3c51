//! Wrong models, each with the diagnostic that a user sees.

use orthoscore::{ErrorKind, Model};

fn diagnostics(texts: &[&str], kind: ErrorKind) -> String {
    let one = |text: &&str| {
        let attempt = Model::parse(&text.replace("; ", "\n"))
            .and_then(|model| model.derive(&Default::default()));
        let error = attempt.err().unwrap_or_else(|| panic!("accepted: {text}"));
        assert_eq!(error.kind(), kind, "{}", error.render(false));
        error.render(false)
    };
    texts.iter().map(one).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn syntax() {
    let texts = [
        "obsreve y",
        "observe y; target m; y ~ normal(m, 1",
        "observe y; target m; y ~ normal(2m, 1)",
        "observe y; target m; E[(y - m)**2] = 0",
        "observe y; target m; E[if(y = 0, m, 1)] = 0",
        "observe y; target m; E[0 < y < m] = 0",
        "observe y; target m in [0, 1]",
        "observe y; target m; u = y - m",
        "observe y; target m; let u = y;   - m",
        "observe y; target m; y ~ normal(m, 1); truth {; m = 1",
    ];
    insta::assert_snapshot!(diagnostics(&texts, ErrorKind::Input));
}

#[test]
fn names_and_shapes() {
    let texts = [
        "observe y; y ~ normal(0, 1)",
        "observe y; target theta; y ~ normal(thetta, 1)",
        "observe y; target m; y ~ nromal(m, 1)",
        "observe y; target m; y ~ normal(m)",
        "observe y; target m; y ~ normal(m, -1)",
        "observe y; target m; E[ln(y) - m] = 0",
        "observe y, m; target m",
        "observe y; target m; let a = b; let b = a + m; E[a] = 0",
        "observe y, x[2]; target b[3]; y ~ normal(dot(b, x), 1)",
        "observe y, x[2]; target b; y ~ normal(b*x, 1)",
        "observe y, x[2]; target b; y ~ normal(b*x[0], 1)",
        "observe y, x; target b; logdensity(y) = -(y - b*x)^2",
        "observe y, x; target b; y ~ normal(b*x, 1); x ~ normal(y, 1)",
        "observe y; target a, b; y ~ normal(a, exp(b)); equation e = y - a",
        "observe s in {0, 1}; observe y when s == 1; target m; E[y - m] = 0",
    ];
    insta::assert_snapshot!(diagnostics(&texts, ErrorKind::Input));
}

#[test]
fn truths() {
    let texts = [
        "observe y; target m; y ~ normal(m, 1)",
        "observe y, x; target b = 1; y ~ normal(b*x, 1)",
        "observe y, x[p]; target b[p] = 1; y ~ normal(dot(b, x), 1)",
        "observe y; target s = -1 in (0, inf); y ~ normal(0, s)",
        "observe y; target p = 1.5; y ~ bernoulli(p)",
        "observe y; target a = 2; logdensity(y) = const + a*log(y) - y",
        "observe y; target s = 2 in (0, inf); logdensity(y) = -abs(y)/s",
        "observe y; target m = 1; E[y - m] = 0; truth {; y ~ normal(3, 1); }",
        "observe y; target t = 1; nuisance f: symmetric density; logdensity(y) = log(f(y - t)); truth {; f = gumbel(0, 2); }",
    ];
    insta::assert_snapshot!(diagnostics(&texts, ErrorKind::Input));
}

#[test]
fn refusals() {
    let texts = [
        "observe y in (0, inf); target a = -1.5; logdensity(y) = const + a*log(y) - y",
        "observe y in (1, inf); target a = 1; logdensity(y) = const - a*log(y)",
        "observe y; target m = 0; logdensity(y) = if(y > m, m - y, -inf)",
        "observe y; target top = 1; y ~ uniform(0, top)",
        "observe y, x; target c = 0; y ~ normal(x > c, 1); truth {; x ~ normal(0, 1); }",
        "observe y; target m = 5; logdensity(y) = const - abs(y - m)^0.4",
        "observe y, x; target b = 1; y ~ normal(b*x, 1); truth {; x ~ cauchy(0, 1); }",
        "observe y; target m = 0; E[y - m] = 0; truth {; y ~ student_t(2, 0, 1); }",
        "observe y; target t = 0; y ~ normal(t^2, 1)",
        "observe y; target a = 1; nuisance b = 2, s = 1; y ~ normal(a*b, s)",
        "observe y, x; target t; nuisance g(x); E[y - g(x) | x] = 0; E[g(0.2) - t] = 0; truth {; g(x) = x; x ~ uniform(-1, 1); y ~ normal(g(x), 1); }",
    ];
    insta::assert_snapshot!(diagnostics(&texts, ErrorKind::Refusal));
}

#[test]
fn a_file_as_editors_save_it_reads_the_same() {
    let clean = "observe y\ntarget θ = 2 in (0, inf)\nlogdensity(y) = const - θ*y^2";
    let saved =
        format!("\u{feff}{}", clean.replace('\n', "\r\n").replace('-', "−").replace('*', "×"));
    let folder = tempfile::tempdir().unwrap();
    let wide: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [saved.as_bytes(), &wide] {
        let path = folder.path().join("saved.score");
        std::fs::write(&path, bytes).unwrap();
        let derivation = super::derive(&Model::load(path).unwrap(), &Default::default());
        assert!((derivation.information[0][0] - 0.125).abs() < 1e-12);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let doubling: String =
        (1..60).map(|k| format!("let f{k}(a) = f{0}(sin(a)) * f{0}(cos(a))\n", k - 1)).collect();
    let texts = [
        (format!("let a = {}1{}", "(".repeat(5000), ")".repeat(5000)), "nested"),
        (format!("let a = {}1", "-".repeat(5000)), "nested"),
        (format!("observe y\nlet a = y{}", " + y".repeat(50_000)), "deep"),
        (format!("let f0(a) = a + 1\n{doubling}"), "expands"),
        ("observe y[100000]".into(), "whole number"),
        ("#".repeat(2 << 20), "limit"),
    ];
    for (text, word) in texts {
        let error = Model::parse(&text).unwrap_err();
        assert!(error.to_string().contains(word), "{error}");
    }
}
