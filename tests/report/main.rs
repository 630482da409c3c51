//! `--report`, read back as a reader would: each line of a picture is measured against its ticks.

mod command;
mod curves;
mod pages;

use orthoscore::{CheckOptions, DeriveOptions, Model, Report};
use roxmltree::{Document, Node, ParsingOptions};

/// A built-in model by name, or the text of one with `;` between its statements.
fn model(text: &str) -> Model {
    if text.contains(' ') { Model::parse(&text.replace("; ", "\n")) } else { Model::load(text) }
        .unwrap_or_else(|error| panic!("{}", error.render(false)))
}

fn checked(text: &str) -> Page {
    let (model, options) = (model(text), CheckOptions { pictures: true, ..Default::default() });
    model.check(&options).unwrap().report(&model).into()
}

fn derived(text: &str, options: DeriveOptions) -> Page {
    let model = model(text);
    model.derive(&DeriveOptions { pictures: true, ..options }).unwrap().report(&model).into()
}

struct Page(String);

impl From<Report> for Page {
    fn from(report: Report) -> Self {
        Self::new(report.to_string())
    }
}

fn text(node: Node) -> String {
    node.descendants().filter(Node::is_text).filter_map(|own| own.text()).collect()
}

impl Page {
    /// Whatever a test reads is first seen to be well formed, inert and self-contained.
    fn new(source: String) -> Self {
        let page = Self(source);
        for node in page.tree().descendants() {
            assert!(
                !["script", "link", "img", "iframe", "merror"].contains(&node.tag_name().name())
            );
            for attribute in node.attributes() {
                let (name, value) = (attribute.name(), attribute.value());
                assert!(!name.starts_with("on") && name != "href" && name != "src", "{name}");
                let is_number = ["d", "x", "y", "cx", "cy"].contains(&name);
                assert!(!is_number || !value.contains("NaN") && !value.contains("inf"), "{value}");
            }
        }
        page
    }

    fn tree(&self) -> Document<'_> {
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        Document::parse_with_options(&self.0, options).unwrap()
    }

    fn texts(&self, tag: &str) -> Vec<String> {
        self.tree().descendants().filter(|node| node.has_tag_name(tag)).map(text).collect()
    }

    fn panels(&self) -> Vec<Panel> {
        let tree = self.tree();
        let panel = |node: Node| Panel {
            title: node.attribute("aria-label").unwrap().into(),
            source: self.0[node.range()].into(),
        };
        tree.descendants().filter(|node| node.has_tag_name("svg")).map(panel).collect()
    }

    #[track_caller]
    fn panel(&self, title: &str) -> Panel {
        let titles: Vec<String> = self.panels().into_iter().map(|panel| panel.title).collect();
        let found = self.panels().into_iter().find(|panel| panel.title == title);
        found.unwrap_or_else(|| panic!("{title} is not in {titles:?}"))
    }
}

struct Panel {
    title: String,
    source: String,
}

fn number(node: Node, attribute: &str) -> f64 {
    node.attribute(attribute).unwrap().parse().unwrap()
}

fn numbers(path: Node) -> Vec<f64> {
    let parts = path.attribute("d").unwrap().split(|c: char| c == ' ' || c.is_alphabetic());
    parts.filter_map(|part| part.parse().ok()).collect()
}

impl Panel {
    /// The value at a pixel of the axis `x` or `y`, by its first and last ticks.
    fn axis(&self, axis: &str) -> impl Fn(f64) -> f64 + use<> {
        let tree = Document::parse(&self.source).unwrap();
        let baseline = if axis == "y" { 4.0 } else { 0.0 };
        let tick = |node: Node| {
            Some((number(node, axis) - baseline, text(node).replace('−', "-").parse().ok()?))
        };
        let ticks = tree.descendants().filter(|node| node.attribute("class") == Some(axis));
        let ticks: Vec<(f64, f64)> = ticks.filter_map(tick).collect();
        let ends = ticks.first().copied().zip(ticks.last().copied());
        move |pixel| ends.map_or(pixel, |(a, b)| a.1 + (pixel - a.0) * (b.1 - a.1) / (b.0 - a.0))
    }

    /// The corners of each path that `is_wanted`.
    fn paths(&self, is_wanted: impl Fn(&Node) -> bool) -> Vec<Vec<(f64, f64)>> {
        let (tree, x, y) = (Document::parse(&self.source).unwrap(), self.axis("x"), self.axis("y"));
        let paths = tree.descendants().filter(|node| node.has_tag_name("path")).filter(is_wanted);
        paths
            .map(|path| numbers(path).chunks(2).map(|own| (x(own[0]), y(own[1]))).collect())
            .collect()
    }

    fn line(&self, name: &str) -> Vec<(f64, f64)> {
        self.paths(|node| text(*node) == name).pop().unwrap_or_else(|| panic!("no line {name}"))
    }

    /// Each group of dots.
    fn dots(&self) -> Vec<Vec<(f64, f64)>> {
        let (tree, x, y) = (Document::parse(&self.source).unwrap(), self.axis("x"), self.axis("y"));
        let dot = |node: Node| (x(number(node, "cx")), y(number(node, "cy")));
        let group = |node: Node| {
            node.children().filter(|own| own.has_tag_name("circle")).map(dot).collect()
        };
        tree.descendants().map(group).filter(|dots: &Vec<_>| !dots.is_empty()).collect()
    }

    /// The points lie on the graph of `function`, to half a pixel.
    #[track_caller]
    fn assert_on(&self, points: &[(f64, f64)], function: impl Fn(f64) -> f64) {
        let half = |axis: &str| (self.axis(axis)(0.5) - self.axis(axis)(0.0)).abs();
        let (across, up) = (half("x"), half("y"));
        assert!(points.len() > 1);
        for &(x, y) in points {
            let slack = up + (function(x + across / 2.0) - function(x)).abs();
            assert!(
                (y - function(x)).abs() <= slack,
                "{}: {y} at {x}, not {}",
                self.title,
                function(x)
            );
        }
    }

    #[track_caller]
    fn assert_line(&self, name: &str, function: impl Fn(f64) -> f64) {
        assert!(self.line(name).len() >= 9, "{name}");
        self.assert_on(&self.line(name), function);
    }
}
