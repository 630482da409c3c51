//! Two scales and some marks in; one panel of SVG out.
//!
//! A panel carries its own colours and font, so it looks the same when it is cut out of its page.

mod scale;

use std::fmt::Write;

use super::escape::escaped;
pub use scale::{Scale, extent};

const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 270.0;
const TOP: f64 = 30.0;
const BOTTOM: f64 = 46.0;
/// The room that a character and a line of text take.
const LETTER: f64 = 6.7;
const LEADING: f64 = 14.0;
const LONGEST_LABEL: usize = 18;

const INK: &str = "#1f2328";
const FAINT: &str = "#59636e";
pub const GREY: &str = "#dde1e6";

/// A colour, and a pattern of dashes that tells the line apart without it.
#[derive(Clone, Copy)]
pub struct Pen {
    pub colour: &'static str,
    dashes: &'static str,
    width: f64,
}

impl Pen {
    /// For the result, which the others are compared with.
    pub const MAIN: Self = Self { colour: "#0072b2", dashes: "none", width: 3.4 };
    pub const PLAIN: Self = Self { colour: INK, dashes: "none", width: 1.8 };

    /// Okabe and Ito's hues, the lighter of them darkened so that they can label their lines.
    pub fn other(index: usize) -> Self {
        const OTHERS: [(&str, &str); 6] = [
            ("#c85200", "7 4"),
            ("#00805e", "10 3 2 3"),
            ("#a8508a", "2 4"),
            ("#9a6a00", "13 5"),
            (INK, "4 3"),
            ("#2b7fb0", "8 3 2 3 2 3"),
        ];
        let (colour, dashes) = OTHERS[index % OTHERS.len()];
        Self { colour, dashes, width: 2.0 }
    }
}

/// The room that a panel keeps beside its plot.
#[derive(Clone, Copy, Default)]
pub struct Room {
    /// The characters of the longest label at the end of a line.
    pub labels: usize,
    /// If the vertical ticks name rows, how many there are.
    pub rows: Option<usize>,
}

impl Room {
    pub fn for_labels<T: AsRef<str>>(labels: impl IntoIterator<Item = T>) -> Self {
        let length = |label: T| label.as_ref().chars().count().min(LONGEST_LABEL);
        Self { labels: labels.into_iter().map(length).max().unwrap_or(0), rows: None }
    }
}

pub struct Chart {
    title: String,
    x: Scale,
    y: Scale,
    left: f64,
    right: f64,
    bottom: f64,
    /// Drawn under the grid, and over it.
    layers: [String; 2],
    /// Each with the height that it would like.
    labels: Vec<(f64, Pen, String)>,
}

/// `text` with its middle left out if it is longer than `most`.
pub fn shortened(text: &str, most: usize) -> String {
    let letters: Vec<char> = text.chars().collect();
    if letters.len() <= most {
        return text.into();
    }
    let (head, tail) = (&letters[..most / 2], &letters[letters.len() - (most - 1) / 2..]);
    head.iter().chain(&['…']).chain(tail).collect()
}

/// A coordinate, to a tenth of a pixel.
fn tenths(value: f64) -> f64 {
    // The odd offset keeps values such as 0.25 from rounding either way by their last bit.
    (value * 10.0 + 0.013).round() / 10.0
}

fn text([x, y]: [f64; 2], attributes: &str, words: &str) -> String {
    format!(r#"<text x="{}" y="{}" {attributes}>{}</text>"#, tenths(x), tenths(y), escaped(words))
        + "\n"
}

impl Chart {
    pub fn new(title: &str, mut x: Scale, y: Scale, room: Room) -> Self {
        let left = if y.label.is_empty() { 14.0 } else { 30.0 } + LETTER * y.widest() as f64;
        let right = WIDTH - 14.0 - LETTER * room.labels as f64;
        let fits = (right - left) / (LETTER * x.widest() as f64 + 10.0);
        if x.ticks.len() > 2 && (x.high - x.low) / (x.ticks[1].0 - x.ticks[0].0) > fits {
            x = x.with_ticks(fits.max(2.5));
        }
        let bottom = room.rows.map_or(HEIGHT - BOTTOM, |rows| TOP + 20.0 * (rows as f64 + 0.5));
        let (layers, labels) = Default::default();
        Self { title: title.into(), x, y, left, right, bottom, layers, labels }
    }

    fn place(&self, (x, y): (f64, f64)) -> [f64; 2] {
        let inside = |share: f64| share.clamp(0.0, 1.0);
        [
            tenths(self.left + (self.right - self.left) * inside(self.x.share(x))),
            tenths(self.bottom - (self.bottom - TOP) * inside(self.y.share(y))),
        ]
    }

    fn holds(&self, (x, y): (f64, f64)) -> bool {
        [self.x.share(x), self.y.share(y)].iter().all(|share| (-1e-9..=1.0 + 1e-9).contains(share))
    }

    /// A path through the points, broken where one is missing or off the plot.
    fn path(&self, points: &[(f64, f64)]) -> String {
        let mut path = String::new();
        for run in points.split(|&point| !self.holds(point)) {
            for (index, [x, y]) in run.iter().map(|&point| self.place(point)).enumerate() {
                _ = write!(path, "{}{x} {y}", if index == 0 { 'M' } else { 'L' });
            }
        }
        path
    }

    /// The value that lies this share of the way up the plot.
    pub fn height(&self, share: f64) -> f64 {
        self.y.low + share * (self.y.high - self.y.low)
    }

    pub fn line(&mut self, points: &[(f64, f64)], pen: Pen, name: &str) {
        let (path, Pen { colour, dashes, width }) = (self.path(points), pen);
        _ = writeln!(
            self.layers[1],
            r#"<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}" stroke-linejoin="round" stroke-dasharray="{dashes}"><title>{}</title></path>"#,
            escaped(name)
        );
    }

    /// A name in the margin, level with the last of the points.
    pub fn label(&mut self, points: &[(f64, f64)], pen: Pen, name: &str) {
        if let Some(&last) = points.iter().rfind(|&&point| self.holds(point)) {
            self.labels.push((self.place(last)[1], pen, shortened(name, LONGEST_LABEL)));
        }
    }

    /// A name just right of a point.
    pub fn annotate(&mut self, point: (f64, f64), name: &str) {
        let [x, y] = self.place(point);
        self.layers[1] += &text([x + 8.0, y], &format!(r#"fill="{INK}""#), name);
    }

    /// A straight stroke, cut off at the edges of the plot.
    pub fn stroke(&mut self, from: (f64, f64), to: (f64, f64), colour: &str, width: f64) {
        let ([x1, y1], [x2, y2]) = (self.place(from), self.place(to));
        _ = writeln!(
            self.layers[1],
            r#"<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}" stroke-width="{width}"/>"#
        );
    }

    /// The head of an arrow, at a point whose x is infinite.
    pub fn arrow(&mut self, point: (f64, f64), colour: &str) {
        let ([x, y], length) = (self.place(point), 8_f64.copysign(point.0));
        let x = tenths(x - length / 2.0);
        _ = writeln!(
            self.layers[1],
            r#"<path d="M{x} {y}v-5l{length} 5L{x} {}Z" fill="{colour}"/>"#,
            tenths(y + 5.0)
        );
    }

    /// A thin line across the plot, at a value of x.
    pub fn upright(&mut self, x: f64) {
        if self.holds((x, self.y.low)) {
            self.stroke((x, self.y.low), (x, self.y.high), FAINT, 0.8);
        }
    }

    /// The same at a value of y.
    pub fn level(&mut self, y: f64) {
        if self.holds((self.x.low, y)) {
            self.stroke((self.x.low, y), (self.x.high, y), FAINT, 0.8);
        }
    }

    pub fn dots(&mut self, points: &[(f64, f64)], colour: &str, radius: f64, opacity: f64) {
        let shown =
            points.iter().filter(|&&point| self.holds(point)).map(|&point| self.place(point));
        let dots: String =
            shown.map(|[x, y]| format!(r#"<circle cx="{x}" cy="{y}" r="{radius}"/>"#)).collect();
        _ = writeln!(self.layers[1], r#"<g fill="{colour}" fill-opacity="{opacity}">{dots}</g>"#);
    }

    /// Fills the space between the points and the foot of the plot.
    pub fn backdrop(&mut self, points: &[(f64, f64)]) {
        let foot = |point: Option<&(f64, f64)>| point.map(|point| (point.0, self.y.low));
        let outline: Vec<_> = foot(points.first())
            .into_iter()
            .chain(points.to_vec())
            .chain(foot(points.last()))
            .collect();
        let path = self.path(&outline);
        _ = writeln!(self.layers[0], r#"<path d="{path}Z" fill="{GREY}"/>"#);
    }

    /// Bars that rise or hang from `base`, each with its two sides and its end.
    pub fn bars(
        &mut self,
        bars: impl IntoIterator<Item = [f64; 3]>,
        base: f64,
        colour: &str,
        opacity: f64,
    ) {
        let mut path = String::new();
        for [from, to, end] in bars.into_iter().filter(|bar| bar[2] != base) {
            let ([x1, y1], [x2, y2]) = (self.place((from, base)), self.place((to, end)));
            // One row among a million must still show.
            let y2 = if (y2 - y1).abs() < 1.0 { tenths(y1 - (end - base).signum()) } else { y2 };
            _ = write!(path, "M{x1} {y1}V{y2}H{}V{y1}Z", tenths((x2 - 0.6).max(x1 + 0.6)));
        }
        _ = writeln!(
            self.layers[0],
            r#"<path d="{path}" fill="{colour}" fill-opacity="{opacity}"/>"#
        );
    }

    /// The labels, moved apart until none covers another.
    fn spread_labels(&mut self) -> String {
        self.labels.sort_by(|a, b| a.0.total_cmp(&b.0));
        let wanted: Vec<f64> = self.labels.iter().map(|label| label.0).collect();
        // Labels that touch form a block, which is centred on what they would like.
        let top = |block: &[f64]| {
            let (count, sum) = (block.len() as f64, block.iter().sum::<f64>());
            let length = LEADING * (count - 1.0);
            (sum / count - length / 2.0).min(self.bottom - length).max(TOP)
        };
        let mut blocks: Vec<Vec<f64>> = vec![];
        for height in wanted {
            let mut block = vec![height];
            while let Some(above) =
                blocks.pop_if(|above| top(above) + LEADING * above.len() as f64 > top(&block))
            {
                block = [above, block].concat();
            }
            blocks.push(block);
        }
        let heights = blocks.iter().flat_map(|block| {
            let first = top(block);
            (0..block.len()).map(move |k| first + LEADING * k as f64)
        });
        let label = |((_, pen, name), height): (&(f64, Pen, String), f64)| {
            text([self.right + 7.0, height + 4.0], &format!(r#"fill="{}""#, pen.colour), name)
        };
        self.labels.iter().zip(heights).map(label).collect()
    }

    fn axes(&self) -> String {
        let Self { left, right, bottom, .. } = *self;
        let (start, end) = (tenths(left), tenths(right));
        let (mut grid, mut frame) = (String::new(), format!("M{start} {bottom}H{end}"));
        let mut words = String::new();
        for (value, tick) in &self.x.ticks {
            let [x, _] = self.place((*value, self.y.low));
            _ = write!(frame, "M{x} {bottom}v4");
            words += &text([x, bottom + 18.0], r#"class="x" text-anchor="middle""#, tick);
        }
        for (value, tick) in &self.y.ticks {
            let [_, y] = self.place((self.x.low, *value));
            _ = write!(grid, "M{start} {y}H{end}");
            words += &text([left - 6.0, y + 4.0], r#"class="y" text-anchor="end""#, tick);
        }
        let across = [left.midpoint(right), bottom + 37.0];
        let fits = 2.0 * across[0].min(WIDTH - across[0]) / LETTER;
        words += &text(across, r#"text-anchor="middle""#, &shortened(&self.x.label, fits as usize));
        let turned = r#"text-anchor="middle" transform="rotate(-90)""#;
        words += &text([-TOP.midpoint(bottom), 13.0], turned, &shortened(&self.y.label, 34));
        format!(
            r#"<path d="{grid}" stroke="{INK}" stroke-opacity="0.09"/>
<path d="{frame}" stroke="{FAINT}"/>
<g fill="{FAINT}">
{words}</g>
"#
        )
    }

    pub fn finish(mut self) -> String {
        let (labels, axes, height) = (self.spread_labels(), self.axes(), self.bottom + BOTTOM);
        let bold = format!(r#"fill="{INK}" font-size="13" font-weight="600""#);
        let heading = text([2.0, 15.0], &bold, &shortened(&self.title, 52));
        let (title, [under, over]) = (escaped(&self.title), self.layers);
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" role="img" aria-label="{title}" font-family="Helvetica, Arial, sans-serif" font-size="12.5">
{heading}{under}{axes}{over}{labels}</svg>
"#
        )
    }
}
