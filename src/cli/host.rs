//! What a caller within the process lends to a command in place of files, and what it gets back.

use std::any::Any;
use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::Serialize;

use super::{Common, Output};
use crate::{CustomLearner, Data, Error, Model, Result};

pub(crate) struct Host {
    pub model: Arc<Model>,
    /// Without it, the command opens the path that it was given.
    pub data: Option<Arc<Data<'static>>>,
    pub learners: Vec<Arc<dyn CustomLearner>>,
    /// Whether a fit keeps its values for each row.
    pub by_row: bool,
    /// The result goes here, and is not printed.
    pub result: OnceLock<Box<dyn Shown>>,
}

/// The result of any command.
pub(crate) trait Shown: Any + Display + Send + Sync {
    fn json(&self) -> Result<String>;
}

impl<T: Any + Display + Serialize + Send + Sync> Shown for T {
    fn json(&self) -> Result<String> {
        serde_json::to_string_pretty(self).map_err(|cause| Error::input(cause.to_string()))
    }
}

impl Common {
    pub(super) fn model(&self, path: impl AsRef<Path>) -> Result<Arc<Model>> {
        let lent = self.host.as_ref().map(|host| Ok(host.model.clone()));
        lent.unwrap_or_else(|| Model::load(path).map(Arc::new))
    }

    pub(super) fn data(
        &self,
        path: impl AsRef<Path>,
        sheet: Option<&str>,
    ) -> Result<Arc<Data<'static>>> {
        let lent = self.host.as_ref().and_then(|host| host.data.clone());
        lent.map_or_else(|| Data::open_sheet(path, sheet).map(Arc::new), Ok)
    }

    /// Prints nothing, and hands the result to the host if there is one.
    pub(super) fn keep(&self, result: impl Shown) -> Output {
        if let Some(host) = &self.host {
            _ = host.result.set(Box::new(result));
        }
        Output { text: String::new(), status: 0 }
    }

    pub(super) fn learners(&self) -> Vec<Arc<dyn CustomLearner>> {
        self.host.iter().flat_map(|host| host.learners.clone()).collect()
    }
}
