//! Counts of long work in; one line on standard error, if that is a terminal, out.
//!
//! Only the command line calls [`shown`]. Without it a [`Stage`] does nothing, so the library is
//! silent.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(100);
const WAITING: &str = "{spinner} {elapsed} working";

/// The line, while it is shown and no stage has it.
static LINE: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn line() -> MutexGuard<'static, Option<ProgressBar>> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn restyle(bar: &ProgressBar, template: &str) {
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style);
    }
}

/// Runs `job` with its progress in view, and clears the line afterwards.
pub fn shown<T>(job: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return job();
    }
    let bar = ProgressBar::hidden();
    restyle(&bar, WAITING);
    *line() = Some(bar.clone());
    std::thread::scope(|scope| {
        // Dropping the sender ends the drawing, after a panic too.
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let goes_on = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if goes_on(PATIENCE) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                while goes_on(REFRESH) {
                    bar.tick();
                }
                bar.finish_and_clear();
            }
            *line() = None;
        });
        job()
    })
}

/// A count of some work. The outermost stage has the line until it is dropped, and the stages
/// within it, such as those of each fit in a study, are silent.
#[derive(Default)]
pub struct Stage(Option<ProgressBar>);

impl Stage {
    /// `units` follows the count, as in "rows read".
    pub fn begin(units: &str, total: Option<usize>) -> Self {
        let Some(bar) = line().take() else { return Self(None) };
        bar.set_position(0);
        bar.reset_eta();
        let count = match total {
            Some(total) => {
                bar.set_length(total as u64);
                "{bar:30} {human_pos} of {human_len}"
            }
            None => "{human_pos}",
        };
        let rest = if total.is_some_and(|total| total >= 10) { ", {eta} left" } else { "" };
        restyle(&bar, &format!("{{spinner}} {{elapsed}} {count} {units}{rest}"));
        Self(Some(bar))
    }

    /// The items, each counted as done when the next is taken.
    pub fn counting<T>(&self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().enumerate().map(|(position, item)| {
            self.advance(position.min(1));
            item
        })
    }

    #[inline]
    pub fn advance(&self, count: usize) {
        if let Some(bar) = &self.0 {
            bar.inc(count as u64);
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Some(bar) = self.0.take() {
            restyle(&bar, WAITING);
            *line() = Some(bar);
        }
    }
}
