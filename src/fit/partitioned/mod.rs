//! A fit whose rows lie in partitions.
//!
//! Each partition is bound as a table of its own, and `answer`s questions about its rows. A `survey`
//! of them all makes a frame with no columns, whose `remote` gets the sums and the samples that the
//! search asks for. These are of the same rows as in memory, so the search takes the same path.

mod answer;
mod message;
mod remote;
mod survey;

pub use answer::answer;
pub use remote::Remote;
pub use survey::bind;
